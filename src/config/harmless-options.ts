// Options of Neutron's agents that change nothing for guests, for the server or for other nodes, by the reason why.

const under = (section: string, names: string): string[] => names.split(/\s+/).map((name) => `${section}.${name}`);

export const HARMLESS: Record<string, readonly string[]> = {
  "A daemon logs to its standard output, as text or with `--json`.": [
    ...under(
      "DEFAULT",
      `debug verbose log_config_append log_date_format log_file log_dir watch_log_file use_syslog use_journal
      syslog_log_facility use_json use_stderr use_eventlog log_color log_rotate_interval log_rotate_interval_type
      max_logfile_count max_logfile_size_mb log_rotation_type logging_context_format_string logging_default_format_string
      logging_debug_format_suffix logging_exception_prefix logging_user_identity_format default_log_levels instance_format
      instance_uuid_format rate_limit_interval rate_limit_burst rate_limit_except_level fatal_deprecations`,
    ),
    ...under("agent", "log_agent_heartbeats debug_iptables_rules comment_iptables_rules"),
    "ovs.ovsdb_debug",
  ],
  "nucleon follows events, and batches work by itself. It has no such threads, workers or polls.": [
    ...under(
      "DEFAULT",
      `resync_interval resync_throttle num_sync_threads bulk_reload_interval periodic_interval periodic_fuzzy_delay
      ha_keepalived_state_change_server_threads metadata_workers metadata_backlog executor_thread_pool_size
      rpc_resources_processing_step`,
    ),
    ...under("agent", "polling_interval minimize_polling ovsdb_monitor_respawn_interval quitting_rpc_timeout"),
  ],
  "Counters are read for each report, and before a rule goes.": ["DEFAULT.measure_interval"],
  "Commands run as root, or through `root_helper`.": under("agent", "root_helper_daemon use_helper_for_ns_read"),
  "Daemons are found by their command lines, not by pid files.": ["DEFAULT.external_pids"],
  "nucleon is no OpenFlow controller, and writes each bridge's flows in one bundle.": under(
    "ovs",
    `of_interface ovsdb_interface of_listen_address of_listen_port of_inactivity_probe of_connect_timeout
    of_request_timeout openflow_processed_per_port`,
  ),
  "nucleon always does what these turn on.": [
    ...under("DEFAULT", "dnsmasq_enable_addr6_list keepalived_use_no_track"),
    ...under("agent", "prevent_arp_spoofing explicitly_egress_direct"),
    ...under("ovs", "enable_tunneling qos_meter_bandwidth"),
  ],
  "They tune Python's RabbitMQ client; see [the broker](broker.md#limits).": [
    ...under("DEFAULT", "rpc_conn_pool_size conn_pool_min_size conn_pool_ttl"),
    ...under(
      "oslo_messaging_rabbit",
      `rpc_conn_pool_size conn_pool_min_size conn_pool_ttl ssl_version heartbeat_in_pthread heartbeat_rate
      kombu_reconnect_delay kombu_reconnect_splay kombu_missing_consumer_retry_timeout kombu_failover_strategy
      rabbit_retry_interval rabbit_retry_backoff rabbit_qos_prefetch_count direct_mandatory_flag
      enable_cancel_on_failover use_queue_manager hostname processname rabbit_stream_fanout`,
    ),
    "oslo_messaging_notifications.retry",
  ],
  "Only a server reads them.": under(
    "DEFAULT",
    "core_plugin api_workers rpc_workers rpc_state_report_workers gateway_external_network_id",
  ),
  "They tune an `ssl:` connection to OVSDB, which `ovsdb_connection` refuses.": under(
    "ovs",
    "ssl_key_file ssl_cert_file ssl_ca_cert_file",
  ),
  "They tune what `ha_conntrackd_enabled` turns on.": under(
    "DEFAULT",
    `ha_conntrackd_hashsize ha_conntrackd_hashlimit ha_conntrackd_unix_backlog ha_conntrackd_socketbuffersize
    ha_conntrackd_socketbuffersize_max_grown ha_conntrackd_ipv4_mcast_addr ha_conntrackd_group
    ha_conntrackd_sndsocketbuffer ha_conntrackd_rcvsocketbuffer`,
  ),
  "They tune IPv6 prefix delegation. A subnet that waits for its prefix is left out, and named.": under(
    "DEFAULT",
    "prefix_delegation_driver pd_confs vendor_pen",
  ),
  "The metadata agent remembers who a guest is for 2 s, in its own memory. The rest of `[cache]` is ignored too.":
    under("cache", "enabled backend expiration_time memcache_servers"),
  "They tune the extensions `dhcp`, `fdb`, `local_ip` and `metadata_path`, which `extensions` warns of.": [
    "fdb.shared_physical_device_mappings",
    "local_ip.static_nat",
    ...under("dhcp", "enable_ipv6 dhcp_renewal_time dhcp_rebinding_time"),
    ...under(
      "metadata",
      `provider_cidr provider_vlan_id provider_base_mac host_proxy_listen_port auth_ca_cert nova_metadata_host
      nova_metadata_port metadata_proxy_shared_secret nova_metadata_protocol nova_metadata_insecure nova_client_cert
      nova_client_priv_key`,
    ),
  ],
};

export const HARMLESS_OPTIONS = Object.values(HARMLESS).flat();
