"""oslo.messaging itself, as the other side. It prints one JSON value a line.

peer.py CONFIG serve TOPIC      answers as the host "python"
peer.py CONFIG collect TOPIC    prints notifications
"""
import json
import sys
import time

import oslo_messaging
from oslo_config import cfg


def say(value):
    print(json.dumps(value), flush=True)


class Methods:
    target = oslo_messaging.Target(version="1.3")

    def echo(self, context, **arguments):
        return {"arguments": arguments, "is_admin": context["is_admin"]}

    def note(self, context, text):
        say({"note": text})

    def fail(self, context):
        raise KeyError("no such thing")

    def sleep(self, context, seconds):
        time.sleep(seconds)

    def info(self, context, publisher, event, payload, metadata):
        say({"publisher": publisher, "event": event, **payload})


config, mode, topic = sys.argv[1:]
cfg.CONF(["--config-file", config])
oslo_messaging.set_transport_defaults("neutron")
if mode == "serve":
    target = oslo_messaging.Target(topic=topic, server="python")
    server = oslo_messaging.get_rpc_server(oslo_messaging.get_rpc_transport(cfg.CONF), target, [Methods()], "threading")
else:
    transport = oslo_messaging.get_notification_transport(cfg.CONF)
    targets = [oslo_messaging.Target(topic=topic)]
    server = oslo_messaging.get_notification_listener(transport, targets, [Methods()], "threading")
server.start()
say("ready")
while True:
    time.sleep(60)
