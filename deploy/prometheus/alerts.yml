groups:
  - name: warpseal
    rules:
      - alert: WarpsealAway
        expr: up{job="warpseal"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Prometheus cannot scrape the gateway."}
      - alert: WarpsealTunnelDown
        expr: warpseal_tunnel_up == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "The tunnel has no keys to send with. warpseal status says why."}
      - alert: WarpsealTunnelUnanswered
        expr: >-
          increase(warpseal_tunnel_packets_total{direction="encrypt"}[2m]) > 5
          and ignoring (direction) time() - warpseal_tunnel_last_received_timestamp_seconds > 120
        for: 3m
        labels: {severity: critical}
        annotations: {summary: "The tunnel is sending, but nothing comes back. The peer may be down or have other keys, a firewall may block ESP, or the path may be an MTU black hole. Run warpseal status."}
      - alert: WarpsealLinkDown
        expr: warpseal_port_link_up == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The port has no link. Check the cable and the switch, or the Linux interface."}
      - alert: WarpsealBondMemberDown
        expr: warpseal_bond_member_link_up == 0
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "A member of a bond has no link. Check its cable and the switch."}
      - alert: WarpsealStateNotSaved
        expr: warpseal_state_folder_ok == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The state folder cannot be saved, so tunnels with static keys will stop sending. Run warpseal status to see why."}
      - alert: WarpsealAuthenticationFailures
        expr: rate(warpseal_drops_total{reason="auth_failed"}[5m]) > 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Packets fail authentication: the two ends' keys differ, or someone is forging packets."}
      - alert: WarpsealReplayDrops
        expr: rate(warpseal_drops_total{reason="replay"}[5m]) > 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Packets arrive twice or too late: a peer has restarted, or replay_window is too small."}
      - alert: WarpsealGpuFailedOver
        expr: warpseal_gpu_in_use == 0 and max_over_time(warpseal_gpu_in_use[1d]) == 1
        labels: {severity: warning}
        annotations: {summary: "The gateway had a GPU within the last day, and now runs on the CPU alone."}
      - alert: WarpsealSequenceSpaceLow
        expr: warpseal_tunnel_sequence_used_ratio > 0.8
        labels: {severity: warning}
        annotations: {summary: "The tunnel's key will soon run out of sequence numbers. Replace the key, and use ESN."}
      - alert: WarpsealKeyStalls
        expr: rate(warpseal_key_stalls_total[5m]) > 10
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Packets keep waiting for their keys. Raise key_workers or epoch_bytes."}
      - alert: WarpsealKeySlotsLow
        expr: warpseal_key_slots_free < 256
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "There will soon be no room for new SAs. Raise key_slots."}
      - alert: WarpsealReloadFailed
        expr: warpseal_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The configuration file was refused, and the next start may fail. Run warpseal reload to see why."}
      - alert: WarpsealRoutesRefused
        expr: increase(warpseal_routes_refused_total[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "Linux has more routes than the gateway may learn. Filter them, or raise max_learnt_routes."}
      - alert: WarpsealOverload
        expr: >-
          sum by (job, instance) (rate(warpseal_port_missed_packets_total[5m]))
          + sum by (job, instance) (rate(warpseal_drops_total{reason=~"lane_full|no_buffer|transmit_full"}[5m]))
          > 0.001 * sum by (job, instance) (rate(warpseal_port_received_packets_total[5m]))
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Over 0.1% of packets are lost because queues or buffers are full. Add cores to dpdk.cores."}
