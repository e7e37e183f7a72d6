import time

print(time.time())
print(time.time())
