# The data plane keeps running meanwhile.
- name: Restart nucleon
  ansible.builtin.systemd:
    name: "{{ nucleon_unit_path | basename }}"
    daemon_reload: true
    state: restarted
  when: nucleon_service | bool and not ansible_check_mode
