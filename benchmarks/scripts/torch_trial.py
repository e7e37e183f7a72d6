import time

import torch

print(time.time())
torch.optim.SGD(torch.nn.Linear(2, 2).parameters(), lr=0.1).step()
print(time.time())
