"""Writes each task's result as a line of JSON, for the tests to read."""

import json
import os

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "notification"
    CALLBACK_NAME = "record"

    def record(self, result, **outcome):
        entry = {**result._result, **outcome, "task": result._task.name, "on": result._host.name}
        with open(os.environ["RECORD_FILE"], "a", encoding="utf-8") as file:
            print(json.dumps(entry), file=file)

    def v2_runner_on_ok(self, result):
        self.record(result, failed=False)

    def v2_runner_on_failed(self, result, ignore_errors=False):
        self.record(result, failed=True)
