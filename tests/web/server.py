"""A real `craze web` in a test's world."""

import re
import signal

from tests.support.waiting import wait_until

LINK = re.compile(r"(https?://\S+)/#pair=(\S+)\n")


class WebServer:
    """It takes a free port, and keeps that port when it is started again."""

    def __init__(self, world, *flags):
        self.world, self.flags, self.port = world, flags, 0
        self.start()

    def start(self):
        self.process = self.world.start("craze", "web", "--port", self.port, *self.flags)
        self.process.wait_for("#pair=")
        found = wait_until(lambda: LINK.search(self.process.stdout), "the whole link")
        self.link, (self.url, self.code) = found[0].strip(), found.groups()
        self.port = int(re.search(r"Serving \S+:(\d+)", self.process.stdout)[1])

    def stop(self, number=signal.SIGTERM):
        self.process.signal(number)
        return self.process.finish()

    def new_link(self, *name):
        return LINK.search(self.world.run("craze", "web", "pair", *name).stdout)[0].strip()
