"""Addresses of servers, as loads are pinned to them."""

import re


def same_address(one: str, other: str) -> bool:
    """mysql:// and mariadb:// reach the same server, and earlier releases stored both as the second."""
    return re.sub("^mysql://", "mariadb://", one) == re.sub("^mysql://", "mariadb://", other)
