# For: promtool test rules. Each alert has a gateway that should raise it and one that should not.
rule_files:
  - alerts.yml
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="warpseal",instance="bad"}', values: "1x9 0x20"}
      - {series: 'up{job="warpseal",instance="good"}', values: "1x30"}
      - {series: 'up{job="other",instance="bad"}', values: "0x30"}
      - {series: 'warpseal_tunnel_up{instance="bad"}', values: "1x9 0x20"}
      - {series: 'warpseal_tunnel_up{instance="good"}', values: "1x27 0x2"}
      - {series: 'warpseal_tunnel_packets_total{instance="bad",direction="encrypt"}', values: "0+60x30"}
      - {series: 'warpseal_tunnel_packets_total{instance="good",direction="encrypt"}', values: "0+60x30"}
      - {series: 'warpseal_tunnel_packets_total{instance="idle",direction="encrypt"}', values: "60x30"}
      - {series: 'warpseal_tunnel_last_received_timestamp_seconds{instance="bad"}', values: "0+60x9 540x20"}
      - {series: 'warpseal_tunnel_last_received_timestamp_seconds{instance="good"}', values: "0+60x30"}
      - {series: 'warpseal_tunnel_last_received_timestamp_seconds{instance="idle"}', values: "0x30"}
      - {series: 'warpseal_port_link_up{instance="bad"}', values: "1x9 0x20"}
      - {series: 'warpseal_port_link_up{instance="good"}', values: "0x9 1x20"}
      - {series: 'warpseal_bond_member_link_up{instance="bad"}', values: "1x9 0x20"}
      - {series: 'warpseal_bond_member_link_up{instance="good"}', values: "0x9 1x20"}
      - {series: 'warpseal_state_folder_ok{instance="bad"}', values: "1x9 0x20"}
      - {series: 'warpseal_state_folder_ok{instance="good"}', values: "0x9 1x20"}
      - {series: 'warpseal_drops_total{instance="bad",reason="auth_failed"}', values: "0+120x30"}
      - {series: 'warpseal_drops_total{instance="good",reason="auth_failed"}', values: "0+5x30"}
      - {series: 'warpseal_drops_total{instance="bad",reason="replay"}', values: "0+120x30"}
      - {series: 'warpseal_drops_total{instance="good",reason="replay"}', values: "9000x30"}
      - {series: 'warpseal_gpu_in_use{instance="bad"}', values: "1x9 0x20"}
      - {series: 'warpseal_gpu_in_use{instance="good"}', values: "0x30"}
      - {series: 'warpseal_tunnel_sequence_used_ratio{instance="bad"}', values: "0.81x30"}
      - {series: 'warpseal_tunnel_sequence_used_ratio{instance="good"}', values: "0.75x30"}
      - {series: 'warpseal_key_stalls_total{instance="bad"}', values: "0+1200x30"}
      - {series: 'warpseal_key_stalls_total{instance="good"}', values: "0x19 9000x10"}
      - {series: 'warpseal_key_slots_free{instance="bad"}', values: "100x30"}
      - {series: 'warpseal_key_slots_free{instance="good"}', values: "4096x30"}
      - {series: 'warpseal_routes_refused_total{instance="bad"}', values: "0x25 7x4"}
      - {series: 'warpseal_routes_refused_total{instance="good"}', values: "0x9 7x20"}
      - {series: 'warpseal_last_reload_successful{instance="bad"}', values: "1x9 0x20"}
      - {series: 'warpseal_last_reload_successful{instance="good"}', values: "0x9 1x20"}
      - {series: 'warpseal_port_received_packets_total{instance="bad"}', values: "0+100000x30"}
      - {series: 'warpseal_port_received_packets_total{instance="good"}', values: "0+100000x30"}
      - {series: 'warpseal_port_missed_packets_total{instance="bad"}', values: "0+60x30"}
      - {series: 'warpseal_port_missed_packets_total{instance="good"}', values: "0+60x30"}
      - {series: 'warpseal_drops_total{instance="bad",reason="lane_full"}', values: "0+60x30"}
      - {series: 'warpseal_drops_total{instance="good",reason="lane_full"}', values: "0x30"}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="WarpsealAway",instance="bad"}', value: 1}
          - {labels: '{alertname="WarpsealTunnelDown",instance="bad"}', value: 1}
          - {labels: '{alertname="WarpsealTunnelUnanswered",instance="bad"}', value: 1}
          - {labels: '{alertname="WarpsealLinkDown",instance="bad"}', value: 1}
          - {labels: '{alertname="WarpsealBondMemberDown",instance="bad"}', value: 1}
          - {labels: '{alertname="WarpsealStateNotSaved",instance="bad"}', value: 1}
          - {labels: '{alertname="WarpsealAuthenticationFailures",instance="bad"}', value: 1}
          - {labels: '{alertname="WarpsealReplayDrops",instance="bad"}', value: 1}
          - {labels: '{alertname="WarpsealGpuFailedOver",instance="bad"}', value: 1}
          - {labels: '{alertname="WarpsealSequenceSpaceLow",instance="bad"}', value: 1}
          - {labels: '{alertname="WarpsealKeyStalls",instance="bad"}', value: 1}
          - {labels: '{alertname="WarpsealKeySlotsLow",instance="bad"}', value: 1}
          - {labels: '{alertname="WarpsealReloadFailed",instance="bad"}', value: 1}
          - {labels: '{alertname="WarpsealOverload",instance="bad"}', value: 1}
          - {labels: '{alertname="WarpsealRoutesRefused",instance="bad"}', value: 1}
