"""What the tests of diff share."""

import opscope


def changes(before, after):
    rows = opscope.diff(before, after).rows
    return {it["name"]: it["change_ns"] for it in rows if it["verdict"] in ("slower", "faster")}
