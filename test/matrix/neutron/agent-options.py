"""Prints the options of Neutron's five agents, and of the logging and messaging that they use, as JSON: {key: default}."""
import json
from importlib.metadata import entry_points

from neutron.conf.agent import l2_ext_fdb_population
from neutron.conf.plugins.ml2.drivers import agent, ovs_conf

NAMESPACES = [f"neutron.{name}agent" for name in ["", "az.", "base.", "dhcp.", "l3.", "metadata.", "metering.", "ml2.ovs."]]
# transport_url refuses these transports.
OTHER_TRANSPORTS = ["oslo_messaging_amqp", "oslo_messaging_kafka"]

# The Open vSwitch agent reads these too, though its sample file leaves them out.
groups = [("agent", agent.agent_opts), ("local_ip", ovs_conf.local_ip_opts), ("fdb", l2_ext_fdb_population.fdb_population_opt)]
for point in entry_points(group="oslo.config.opts"):
    if point.name in [*NAMESPACES, "oslo.log", "oslo.messaging"]:
        groups += point.load()()

options = {}
for group, members in groups:
    section = getattr(group, "name", group) or "DEFAULT"
    for option in members if section not in OTHER_TRANSPORTS else []:
        options[f"{section if section == 'DEFAULT' else section.lower()}.{option.dest}"] = option.default
print(json.dumps(options, default=str))
