import random
import time
from collections import deque

import numpy as np


class Agent:
    def __init__(self):
        self.memory = deque(maxlen=400)
        self.returns = []

    def play(self):
        score, done, moves = 0.0, False, 0
        while not done:
            screen = np.full((4, 84, 84), moves, dtype=np.uint8)
            reward = random.random()
            self.memory.append((screen, reward))
            score += reward
            moves += 1
            done = moves >= 20 and random.random() < 0.2
            time.sleep(0.004)
        self.returns.append(score)


random.seed(1)
agent = Agent()
for episode in range(70):
    agent.play()
    if episode % 10 == 0:
        print(episode, round(agent.returns[-1], 2))
