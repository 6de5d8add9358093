DOCUMENTATION = """
name: lab
short_description: Run tasks on a machine of C(nucleon lab)
description:
  - Rehearses a playbook in a lab on the controller. It needs root.
  - A lab's machines share most files with the controller, such as those in C(/etc) and C(/usr).
author: The nucleon project
extends_documentation_fragment:
  - connection_pipelining
options:
  machine:
    description: The machine's name in the lab.
    vars: [{name: inventory_hostname}, {name: nucleon_lab_machine}]
  lab:
    description: The lab's name.
    default: default
    env: [{name: NUCLEON_LAB}]
    vars: [{name: nucleon_lab}]
  binary:
    description: The nucleon binary on the controller.
    default: nucleon
    vars: [{name: nucleon_lab_binary}]
"""

import shlex

from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.connection.local import Connection as Local


class Connection(Local):
    """Files are copied as on the local machine, since the lab's machines see the same temporary folders."""

    transport = "nucleon.net.lab"

    def _inside(self, script):
        lab = ["lab", "exec", "--lab", self.get_option("lab"), self.get_option("machine")]
        return shlex.join([self.get_option("binary"), *lab, "/bin/sh", "-c", script])

    def _connect(self):
        if not self._connected:
            super()._connect()
            status, _, stderr = super().exec_command(self._inside(":"), sudoable=False)
            if status != 0:
                self._connected = False
                raise AnsibleConnectionFailure(stderr.decode(errors="replace").strip())
        return self

    def exec_command(self, cmd, in_data=None, sudoable=True):
        return super().exec_command(self._inside(cmd), in_data=in_data, sudoable=sudoable)
