"""Builds a lab's hosts and links with Mininet, from the JSON plan that network.ts names.

Each host's namespace is given a name, so the network outlives this script and no process has to
stay alive for it. Mininet passes node and interface names to a shell, so those are generated ones;
what a user wrote only ever becomes an argument. With no plan, it only checks that Mininet is there.
"""

import json
import os
import subprocess
import sys

from mininet.net import Mininet
from mininet.node import Node, Switch

# A software switch forwards bytes as it reads them: unfinished checksums, oversized segments and
# stripped VLAN tags would all reach the other side that way.
OFFLOADS = ["rx", "tx", "sg", "tso", "gso", "gro", "rxvlan", "txvlan"]


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)}: {done.stderr.strip()}")


def raise_interface(end, mtu):
    name = end["interface"]
    inside = ["ip", "netns", "exec", end["namespace"]] if "namespace" in end else []
    run(*inside, "ethtool", "-K", name, *[word for offload in OFFLOADS for word in (offload, "off")])
    run(*inside, "ip", "link", "set", "dev", name, "mtu", str(mtu), "up")


def quiet(name):
    """Keeps this machine's own IP stack from speaking, or answering, on a switch's port."""
    run("ip", "link", "set", "dev", name, "arp", "off")
    for setting, value in (("ipv6/conf/%s/disable_ipv6", "1"), ("ipv4/conf/%s/rp_filter", "1")):
        try:
            with open("/proc/sys/net/" + setting % name, "w") as file:
                file.write(value)
        except FileNotFoundError:
            pass  # A kernel without IPv6.


def address(host):
    ip = ["ip", "-netns", host["namespace"]]
    device = ["dev", host["interface"]]
    if host.get("ipv6") is False and os.path.exists("/proc/sys/net/ipv6"):
        switch_off = "echo 1 > /proc/sys/net/ipv6/conf/all/disable_ipv6"
        run("ip", "netns", "exec", host["namespace"], "sh", "-c", switch_off)
    run(*ip, "link", "set", "dev", "lo", "up")
    run(*ip, "link", "set", *device, "address", host["mac"])
    run(*ip, "address", "add", host["ip"], *device, *(["nodad"] if ":" in host["ip"] else []))
    for neighbour, mac in host["arp"].items():
        run(*ip, "neighbour", "replace", neighbour, "lladdr", mac, *device)
    if "gateway" in host:
        run(*ip, "route", "add", "default", "via", host["gateway"], *device, "onlink")


def build(plan):
    # Mininet's own initialisation raises kernel limits for the whole machine, and never lowers them.
    Mininet.inited = True
    net = Mininet(controller=None, switch=Switch, build=False)
    # The switches run in this namespace, so one node can hold all of their ports.
    switches = net.addSwitch("s1")
    hosts = {host["namespace"]: net.addHost(host["namespace"]) for host in plan["hosts"]}
    for namespace, node in hosts.items():
        run("ip", "netns", "attach", namespace, str(node.pid))

    for link in plan["links"]:
        ends = link["ends"]
        a, b = (hosts.get(end.get("namespace"), switches) for end in ends)
        names = {"intfName1": ends[0]["interface"], "intfName2": ends[1]["interface"]}
        net.addLink(a, b, addr1=None, addr2=None, up=None, **names)
        for end in ends:
            if "namespace" not in end:
                quiet(end["interface"])
            raise_interface(end, link["mtu"])

    for host in plan["hosts"]:
        address(host)
    for node in [switches, *hosts.values()]:
        node.terminate()


if __name__ == "__main__":
    Node.checkSetup()
    if len(sys.argv) > 1:
        with open(sys.argv[1], encoding="utf-8") as plan_file:
            build(json.load(plan_file))
