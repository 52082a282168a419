"""Does all that could leave a sampler with a stale pointer, for as many seconds as it is told, and
then ends with threads still running."""

import asyncio
import os
import random
import sys
import threading
import time
import unicodedata  # noqa: F401 (compile() would import it, and a fork meanwhile inherits its lock)
import warnings

END = time.monotonic() + float(sys.argv[1])
warnings.simplefilter("ignore", DeprecationWarning)  # Of forks beside these threads.
sys.setrecursionlimit(100_000)
threading.stack_size(256 << 20)
sys.setswitchinterval(0.0002)


def short_threads():
    threads = [threading.Thread(target=sum, args=[range(3000)]) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def generators():
    def nested(depth):
        yield from nested(depth - 1) if depth else range(200)

    sum(nested(random.randrange(40)))
    next(nested(5))  # Left unfinished.


def coroutines():
    async def task(depth):
        await (task(depth - 1) if depth else asyncio.sleep(0))

    async def tasks():
        await asyncio.gather(*(task(depth) for depth in range(20)))

    asyncio.run(tasks())


def executed():
    name = f"f{random.getrandbits(40)}_{'é' * random.randrange(3)}{'漢' * random.randrange(2)}"
    source = "\n" * random.randrange(300) + f"def {name}():\n for _ in range(3000): pass\n{name}()"
    exec(compile(source, f"/{name}.py", "exec"), {})


def recursion():
    def direct(depth):
        return direct(depth - 1) if depth else sum(range(2000))

    def ping(depth):
        return pong(depth - 1) if depth else sum(range(2000))

    def pong(depth):
        return ping(depth)

    most = 20_000 if random.random() < 0.0005 else 50  # A deep stack lowers the rate.
    direct(random.randrange(most))
    ping(random.randrange(most))


def exceptions():
    def fail(depth):
        return fail(depth - 1) if depth else 1 / 0

    try:
        fail(50)
    except ZeroDivisionError as error:
        return error.__traceback__


def fork():
    if (child := os.fork()) == 0:
        generators()
        executed()
        os._exit(7)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def repeat(action):
    try:
        while True:
            action()
    except RuntimeError:  # A thread cannot start during shutdown.
        if time.monotonic() < END:
            raise


threading.excepthook = lambda failure: (print(failure), os._exit(1))
for action in (short_threads, generators, coroutines, executed, recursion, exceptions):
    threading.Thread(target=repeat, args=[action], name=action.__name__, daemon=True).start()
while time.monotonic() < END:
    fork()
    time.sleep(0.1)
print("done")
