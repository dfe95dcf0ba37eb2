"""The gate in a user's image, with no network: multidict's C extension, and a GoogleTest suite.

The image's user is not root, and it holds a copy of both libraries that does not leak: multidict as
an editable install, the C++ one on LD_LIBRARY_PATH. Only making the image uses the network. The
gate runs with an empty cache in a network namespace of its own, which takes root.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from compare import library
from gate_multidict import AND, VERSION, drop
from trees import git, write

DOCKERFILE = """\
FROM %s
RUN apt-get -qq update && apt-get -qq install --no-install-recommends -y ccache cmake g++ make \\
    libgtest-dev python3-dev python3-pip python3-pytest python3-pytest-cov python3-wheel > /dev/null
RUN useradd --create-home dev
COPY --chown=dev . /src
RUN c++ -shared -fPIC /src/queue/queue.cpp -o /usr/local/lib/libqueue.so
ENV LD_LIBRARY_PATH=/usr/local/lib
USER dev
RUN pip install --quiet --user --break-system-packages --no-build-isolation --editable /src
"""
QUEUE = """\
int push(int size) {
    char *volatile buffer = new char[size];
    delete[] buffer;
    return size;
}
"""
FILES = {
    "queue/queue.cpp": QUEUE,
    "queue/test.cpp": "#include <gtest/gtest.h>\nint push(int);\n"
    "TEST(Queue, Push) { EXPECT_EQ(push(64), 64); }\nTEST(Queue, Idle) {}\n",
    "queue/CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(queue CXX)\n"
    "add_library(queue SHARED queue.cpp)\nadd_executable(tests test.cpp)\n"
    "target_link_libraries(tests queue gtest gtest_main)\n",
    "matrix.yaml": f"""\
libraries:
  multidict: {{versions: [.], tests: ["tests/{AND}"]}}
  queue:
    package: none
    suites:
      - kind: gtest
        build: cmake -S queue -B build && make -C build && ccache --show-stats
        path: build/tests
""",
}


def gate(top, image, what, expected, *named):
    command = ["unshare", "--net", sys.executable, "-m", "leakmatrix", "compare", "main"]
    variables = os.environ | {"LEAKMATRIX_CACHE": str(top.with_name("cache"))}
    started = time.monotonic()
    done = subprocess.run([*command, "--quick", "--image", image], cwd=top, env=variables)
    comment = (top / "reports/compare/comment.md").read_text()
    right = done.returncode == expected and all(each in comment for each in named)
    seconds = time.monotonic() - started
    print(
        f"== {what}: exit {done.returncode} in {seconds:.0f} s, {'right' if right else 'WRONG'}\n"
    )
    return right


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base", default="debian:bookworm-slim", help="the image to start from")
    parser.add_argument("--image", help="keep the image under this tag, or use it again")
    parser.add_argument("--keep", type=Path, help="work in this new folder, and leave it")
    args = parser.parse_args()
    image = args.image or f"gate-image-{uuid.uuid4().hex[:8]}"
    top = (args.keep or Path(tempfile.mkdtemp())).absolute() / "multidict"
    top.parent.mkdir(exist_ok=True)
    try:
        library.from_sdist(top, "multidict", VERSION)
        library.commit(top, FILES)
        if subprocess.run(["docker", "inspect", image], capture_output=True).returncode:
            build = ["docker", "build", "--network=host", f"--tag={image}", "--file=-", top]
            subprocess.run(build, input=DOCKERFILE % args.base, text=True, check=True)
        right = gate(top, image, "no change", 0, "Judged 3 scenarios")
        git(top, "switch", "--quiet", "--detach")
        write(top, {"queue/queue.cpp": QUEUE.replace("    delete[] buffer;\n", "")})
        drop(top, "_multilib/htkeys.h:314")
        named = ("> push at queue/queue.cpp:2", "htkeys.h")
        right &= gate(top, image, "a leak in each", 1, *named)
    finally:
        if not args.image:
            subprocess.run(["docker", "rmi", image], capture_output=True)
        if not args.keep:
            shutil.rmtree(top.parent)
    sys.exit(not right)


if __name__ == "__main__":
    main()
