"""What each field and kind of part in a request means for its cost.

Anything that is not named here has no bound. A test compares these tables with the SDKs' types.
"""

from typing import Literal, get_args

from ruhroh_assets.technical.usage_shapes import Shape

Meaning = Literal[
    "plain",  # free, or tokens that its bytes bound; what is inside it is classified too
    "data",  # the same, and what is inside it is the caller's own JSON
    "image",
    "unseen",  # input that the request only refers to, which the context window bounds
    "built_in",  # a tool that the provider describes to the model and the caller runs
    "unbounded",  # charged beside tokens, or able to run the model several times
]


def _table(**names: str) -> dict[str, Meaning]:
    """Return each name's meaning, from the names of each meaning."""
    meanings: dict[str, Meaning] = {meaning: meaning for meaning in get_args(Meaning)}
    return {name: meanings[key] for key, text in names.items() for name in text.split()}


_ANY_API = _table(
    plain="""model stream stream_options temperature top_p top_k tools user service_tier
        cache_control""",
    data="metadata tool_choice",
)
_OPENAI = _ANY_API | _table(
    plain="""parallel_tool_calls prompt_cache_key prompt_cache_options prompt_cache_retention
        safety_identifier store top_logprobs reasoning""",
    data="moderation",
)
BODY: dict[Shape, dict[str, Meaning]] = {
    "openai_chat": _OPENAI
    | _table(
        plain="""messages max_completion_tokens max_tokens n frequency_penalty presence_penalty
            function_call functions logprobs modalities prediction reasoning_effort
            response_format seed stop verbosity min_p repetition_penalty
            input dimensions encoding_format""",  # the last line is that of Embeddings
        data="logit_bias",
        unbounded="audio web_search_options",
    ),
    "openai_responses": _OPENAI
    | _table(
        plain="""input instructions max_output_tokens max_tool_calls include text truncation
            background previous_response_id""",
        data="access_programs background_options storage_routing image",
        unseen="conversation",
        # A stored prompt may bring hosted tools of its own.
        unbounded="prompt context_management multi_agent",
    ),
    "anthropic": _ANY_API
    | _table(
        plain="""messages system max_tokens stop_sequences thinking output_config output_format
            context_management speed inference_geo thread resumption server_timeout_minutes""",
        data="billing_policy diagnostics fallback_credit_token",
        unbounded="compaction container fallbacks mcp_servers",
    ),
}

# Fields at any depth below the body's own.
NESTED = _table(
    plain="""type role content text name id status description strict format refusal phase
        function custom tool_calls tool_call_id function_call call_id tool_use_id is_error output
        tools namespace async allowed_callers defer_loading toolset_name
        eager_input_streaming json_schema grammar definition syntax verbosity index created_by
        cache_control prompt_cache_breakpoint ttl mode prewarm comparison_response_id
        include_usage include_obfuscation effort summary generate_summary context
        reasoning reasoning_content thinking signature data budget_tokens display task_budget
        source title media_type tool_name tool server_name clear_at output_config edits
        previous_message_id token execution environment max_output_length reason
        current_time stdout stderr add remove replace reference
        extra_content google thought_signature""",
    data="""parameters schema input_schema output_schema input_examples input arguments
        parsed parsed_arguments parsed_output annotations citations logprobs block_binding
        action actions operation outcome pending_safety_checks acknowledged_safety_checks
        total remaining clear_at_least clear_tool_inputs exclude_tools keep trigger
        tabs state_changes skills caller agent""",
    unbounded="audio deadline experimental",
)

# Parts, items, tools and options, by their `type`.
KINDS = _table(
    plain="""text input_text output_text refusal message function custom namespace content
        function_call function_call_output custom_tool_call custom_tool_call_output
        tool_use tool_result tool_reference search_result browser_state thinking redacted_thinking
        computer_call computer_call_output local_shell_call local_shell_call_output local
        shell_call shell_call_output apply_patch_call apply_patch_call_output
        additional_tools configuration_update tool_addition tool_removal tool_definition
        tool_search_call tool_search_output current_time_reminder
        json_schema json_object grammar ephemeral direct tokens create continue
        enabled disabled adaptive between_tools clear_tool_uses_20250919 clear_thinking_20251015""",
    # What a hosted tool did in an earlier turn, where the request holds all of it.
    data="""server_tool_use mcp_tool_use mcp_tool_result mcp_tool_listing mcp_tool_reference
        mcp_toolset_reference mcp_list_tools mcp_call mcp_approval_request mcp_approval_response
        web_search_tool_result advisor_tool_result code_execution_tool_result fallback
        bash_code_execution_tool_result text_editor_code_execution_tool_result
        clock_call clock_call_output reasoning_deadline program program_output""",
    image="image image_url input_image computer_screenshot",
    unseen="""document file input_file item_reference reasoning compaction container_upload
        web_search_call file_search_call code_interpreter_call image_generation_call
        web_fetch_tool_result tool_search_tool_result""",
    built_in="""computer computer_use_preview local_shell apply_patch wait_20261101
        bash_20241022 bash_20250124 memory_20250818 computer_20241022 computer_20250124
        computer_20251124 computer_toolset_20260801 browser_toolset_20260801
        text_editor_20241022 text_editor_20250124 text_editor_20250429 text_editor_20250728""",
    unbounded="""input_audio input_video_reference video_read video_read_call
        video_read_call_output video_metadata_call video_metadata_call_output
        web_search web_search_2025_08_26 web_search_preview web_search_preview_2025_03_11
        file_search code_interpreter image_generation mcp shell container_reference clock
        tool_search programmatic_tool_calling compaction_trigger compact_20260112
        agent_message multi_agent_call multi_agent_call_output
        web_search_20250305 web_search_20260209 web_search_20260318 web_fetch_20250910
        web_fetch_20260209 web_fetch_20260309 web_fetch_20260318 advisor_20260301 mcp_toolset
        code_execution_20250522 code_execution_20250825 code_execution_20260120
        code_execution_20260521 tool_search_tool_bm25 tool_search_tool_bm25_20251119
        tool_search_tool_regex tool_search_tool_regex_20251119""",
)

# What a `tool_choice` may be without naming a kind of tool.
CHOICES = {"auto", "any", "none", "required", "tool", "allowed_tools", "computer_use"}

# Options that are bounded only at these values, by their path from the body.
VALUES: dict[str, tuple[object, ...]] = {
    "inference_geo": ("global",),
    "modalities": (["text"],),
    "reasoning.mode": ("standard",),
    "prompt_cache_options.ttl": ("30m",),
}

# The fields of an image and of its source.
IMAGE_FIELDS = {
    *("type", "image_url", "url", "file_id", "detail", "source", "data", "media_type"),
    *("cache_control", "prompt_cache_breakpoint", "transformations"),
}
