"""a module never unloaded"""

from _cu import PTX, make, start

start()


def step():
    make("cuModuleLoadData", PTX)
