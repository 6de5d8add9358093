"""Prints the options of Neutron's five agents, and of the logging and messaging that they use, as JSON: {key: default}."""
import json
from importlib.metadata import entry_points

NAMESPACES = [f"neutron.{name}agent" for name in ["", "az.", "base.", "dhcp.", "l3.", "metadata.", "metering.", "ml2.ovs."]]
# transport_url refuses these transports.
OTHER_TRANSPORTS = ["oslo_messaging_amqp", "oslo_messaging_kafka"]

options = {}
for point in entry_points(group="oslo.config.opts"):
    for group, members in point.load()() if point.name in [*NAMESPACES, "oslo.log", "oslo.messaging"] else []:
        section = getattr(group, "name", group) or "DEFAULT"
        for option in members if section not in OTHER_TRANSPORTS else []:
            options[f"{section if section == 'DEFAULT' else section.lower()}.{option.dest}"] = option.default
print(json.dumps(options, default=str))
