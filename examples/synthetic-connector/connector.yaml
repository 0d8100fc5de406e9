# A synthetic connector: its provider and its usage are invented, and it costs nothing.
version: 1
manifest:
  version: ruhroh_adapter_manifest_v1
  adapterId: synthetic-connector
  adapterVersion: 1.0.0
  resultProtocol: ruhroh_run_agent_result_v2
  traceProtocol: ruhroh_economic_trace_span_v1
  resources:
    modelCalls: {observable: true, enforcement: unsupported, source: connector}
    totalTokens: {observable: true, enforcement: boundary, source: connector}
fixture: fixture.jsonl
command: [python3, agent.py]
timeout_seconds: 30
