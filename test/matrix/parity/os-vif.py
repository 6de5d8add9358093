"""Plugs or unplugs a port with os-vif, as Nova does: os-vif.py plug|unplug [OPTION=VALUE...] < JSON of the tap and its port."""
import json
import os
import sys

import os_vif
from os_vif import objects
from oslo_config import cfg
from oslo_privsep import priv_context

# This runs as root, so it needs no privileged helper.
priv_context.PrivContext._wrap = lambda _self, function, *args, **kwargs: function(*args, **kwargs)

action, *settings = sys.argv[1:]
tap, port = json.load(sys.stdin)
details = port["binding:vif_details"]

for setting in ["ovsdb_connection=unix:/run/openvswitch/db.sock", *settings]:
    name, value = setting.split("=", 1)
    os.environ[f"OS_OS_VIF_OVS__{name.upper()}"] = value
cfg.CONF([])
os_vif.initialize()

vif = objects.vif.VIFOpenVSwitch(
    id=port["id"],
    address=port["mac_address"],
    vif_name=tap,
    plugin="ovs",
    network=objects.network.Network(id=port["network_id"], bridge=details.get("bridge_name", "br-int"), mtu=1400),
    port_profile=objects.vif.VIFPortProfileOpenVSwitch(
        interface_id=port["id"], datapath_type=details["datapath_type"], create_port=True
    ),
)
getattr(os_vif, action)(vif, objects.instance_info.InstanceInfo(uuid=port["id"], name=port["name"]))
