<?xml version="1.0" encoding="utf-8"?>
<testsuite name="synthetic-agent" timestamp="2026-07-01T09:00:00+00:00">
  <testcase name="test_refund">
    <properties><property name="cost_usd" value="0.25"/></properties>
  </testcase>
  <testcase name="test_address_change">
    <properties><property name="cost_usd" value="0.40"/></properties>
    <failure message="Synthetic: the agent changed the wrong order"/>
  </testcase>
  <testcase name="test_escalation"><skipped/></testcase>
</testsuite>
