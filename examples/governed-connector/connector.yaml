# The reference connector. Its fixture was recorded against a loopback server, and is synthetic.
version: 1
manifest:
  version: ruhroh_adapter_manifest_v1
  adapterId: ruhroh-assets-economy
  adapterVersion: 1.0.0
  resultProtocol: ruhroh_run_agent_result_v2
  traceProtocol: ruhroh_economic_trace_span_v1
  resources:
    cost: {observable: true, enforcement: preemptive, source: connector}
    totalTokens: {observable: true, enforcement: boundary, source: connector}
    modelCalls: {observable: true, enforcement: unsupported, source: connector}
    inputTokens: {observable: true, enforcement: unsupported, source: connector}
    outputTokens: {observable: true, enforcement: unsupported, source: connector}
fixture: fixture.jsonl
command: [python3, agent.py]
