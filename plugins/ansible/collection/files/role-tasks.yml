- name: Find the package manager
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", pkg_mgr]
  when: ansible_facts.pkg_mgr is not defined

- name: Install the packages with apt
  ansible.builtin.apt:
    name: "{{ nucleon_packages }}"
    install_recommends: false
    cache_valid_time: "{{ nucleon_apt_cache_seconds or omit }}"
  when: ansible_facts.pkg_mgr == "apt" and nucleon_packages | length > 0

- name: Install the packages
  ansible.builtin.package:
    name: "{{ nucleon_packages }}"
  when: ansible_facts.pkg_mgr != "apt" and nucleon_packages | length > 0

- name: Install the binary
  ansible.builtin.copy:
    src: "{{ nucleon_binary }}"
    dest: "{{ nucleon_path }}"
    owner: root
    group: root
    mode: "0755"
    # A binary for another processor must not replace one that works.
    validate: "%s --version"
  when: nucleon_binary | length > 0
  register: nucleon_binary_result
  notify: Restart nucleon

- name: Install the unit
  ansible.builtin.template:
    src: nucleon.service.j2
    dest: "{{ nucleon_unit_path }}"
    mode: "0644"
  register: nucleon_unit_result
  notify: Restart nucleon

# The file's other lines belong to the other units.
- name: Set the service's arguments
  ansible.builtin.lineinfile:
    regexp: ^NUCLEON_ARGS=
    line: >-
      NUCLEON_ARGS={{ nucleon_service_args | map("to_json", ensure_ascii=false) | join(" ") | quote }}
    path: "{{ nucleon_environment_path }}"
    create: true
    mode: "0600"
  diff: false
  notify: Restart nucleon

# In check mode, what the tasks above would install is not there to be asked.
- name: Apply the cloud
  nucleon.net.apply:
    content: "{{ nucleon_cloud }}"
  environment:
    NUCLEON_BINARY: "{{ nucleon_path }}"
  when:
    - nucleon_cloud | length > 0
    - not (ansible_check_mode and nucleon_binary_result is changed)

- name: Start or stop the service
  ansible.builtin.systemd:
    name: "{{ nucleon_unit_path | basename }}"
    daemon_reload: "{{ nucleon_unit_result is changed }}"
    enabled: "{{ nucleon_service | bool }}"
    state: "{{ 'started' if nucleon_service | bool else 'stopped' }}"
  when: not (ansible_check_mode and nucleon_unit_result is changed)
