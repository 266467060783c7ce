# Settings that certain releases of vLLM refuse.

- id: v0-engine-removed
  cause: feature-conflict
  message: VLLM_USE_V1=0 asks for the V0 engine, which this release no longer has
  explanation: The server stops at `assert envs.VLLM_USE_V1`. Later releases ignore the variable.
  source: https://github.com/vllm-project/vllm/blob/v0.11.0/vllm/entrypoints/openai/api_server.py
  about: VLLM_USE_V1
  when: {engine: vllm, package.vllm: ==0.11.0, env.VLLM_USE_V1: '0'}
  fixes:
  - {kind: safe, text: unset VLLM_USE_V1, env: {VLLM_USE_V1: null}}
  fails:
    command: VLLM_USE_V1=0 vllm serve {model}
    machine: {packages: {vllm: 0.11.0}}
  passes:
    command: VLLM_USE_V1=0 vllm serve {model}
    machine: {packages: {vllm: 0.10.2}}

- id: early-v1-before-ampere
  cause: attention-backend
  message: The early V1 engine has only FlashAttention, which needs an Ampere GPU
  explanation: It stops at `assert is_fa_version_supported`. The V0 engine, the default in these
    releases, uses xFormers on older GPUs.
  source: https://github.com/vllm-project/vllm/blob/v0.7.2/vllm/v1/attention/backends/flash_attn.py
  about: VLLM_USE_V1
  when: {engine: vllm, package.vllm: '>=0.6.4,<0.8', env.VLLM_USE_V1: '1', capability: <80}
  fixes:
  - {kind: safe, text: unset VLLM_USE_V1, env: {VLLM_USE_V1: null}}
  fails:
    command: VLLM_USE_V1=1 vllm serve {model} --dtype half
    machine: {packages: {vllm: 0.7.2}}
    gpus: T4
  passes:
    command: vllm serve {model} --dtype half
    machine: {packages: {vllm: 0.7.2}}
    gpus: T4

- id: v1-runner-removed
  cause: feature-conflict
  message: VLLM_USE_V2_MODEL_RUNNER=0 asks for a model runner that this release no longer has
  explanation: vLLM prints `Model Runner V1 has been removed`.
  source: https://github.com/vllm-project/vllm/blob/v0.35.0/vllm/platforms/interface.py
  about: VLLM_USE_V2_MODEL_RUNNER
  when: {engine: vllm, package.vllm: '>=0.34', env.VLLM_USE_V2_MODEL_RUNNER: '0'}
  fixes:
  - {kind: safe, text: unset VLLM_USE_V2_MODEL_RUNNER, env: {VLLM_USE_V2_MODEL_RUNNER: null}}
  fails:
    command: VLLM_USE_V2_MODEL_RUNNER=0 vllm serve {model}
    machine: {packages: {vllm: 0.35.0}}
  passes:
    command: VLLM_USE_V2_MODEL_RUNNER=0 vllm serve {model}
    machine: {packages: {vllm: 0.33.0}}

- id: reasoning-without-parser
  cause: flag-invalid
  message: --enable-reasoning needs --reasoning-parser
  explanation: vLLM prints `--enable-reasoning requires --reasoning-parser`.
  source: https://github.com/vllm-project/vllm/blob/v0.8.5/vllm/entrypoints/openai/cli_args.py
  about: --enable-reasoning
  when: {engine: vllm, package.vllm: '>=0.7.1,<0.9', flag.--enable-reasoning: true, reasoning_parser: null}
  fixes:
  - {kind: safe, text: '--reasoning-parser deepseek_r1, which reads <think> tags', set: {--reasoning-parser: deepseek_r1}}
  fails:
    command: vllm serve {model} --enable-reasoning
    machine: {packages: {vllm: 0.8.5}}
  passes:
    command: vllm serve {model} --enable-reasoning --reasoning-parser deepseek_r1
    machine: {packages: {vllm: 0.8.5}}

- id: reasoning-with-tools
  cause: feature-conflict
  message: This release cannot parse reasoning and tool calls at once
  explanation: vLLM prints `--enable-auto-tool-choice and --enable-reasoning cannot be enabled
    at the same time`.
  source: https://github.com/vllm-project/vllm/blob/v0.7.3/vllm/entrypoints/openai/cli_args.py
  about: --enable-reasoning
  when:
    engine: vllm
    package.vllm: '>=0.7.1,<0.8.2'
    flag.--enable-reasoning: true
    flag.--enable-auto-tool-choice: true
  fixes:
  - kind: tradeoff
    text: leave out --enable-reasoning (the reasoning stays in the answer)
    drop: [--enable-reasoning, --reasoning-parser]
  - {kind: manual, text: pip install 'vllm>=0.8.2'}
  fails:
    command: vllm serve {model} --enable-reasoning --reasoning-parser deepseek_r1 --enable-auto-tool-choice --tool-call-parser hermes
    machine: {packages: {vllm: 0.7.3}}
  passes:
    command: vllm serve {model} --enable-reasoning --reasoning-parser deepseek_r1 --enable-auto-tool-choice --tool-call-parser hermes
    machine: {packages: {vllm: 0.8.2}}

- id: log-outputs-without-requests
  cause: flag-invalid
  message: --enable-log-outputs needs --enable-log-requests
  explanation: Outputs are logged as part of the request log.
  source: https://github.com/vllm-project/vllm/blob/v0.11.0/vllm/entrypoints/openai/cli_args.py
  about: --enable-log-outputs
  when:
    engine: vllm
    package.vllm: '>=0.11'
    flag.--enable-log-outputs: true
    flag.--enable-log-requests: [null, false]
  fixes:
  - {kind: safe, text: --enable-log-requests, set: {--enable-log-requests: null}}
  fails:
    command: vllm serve {model} --enable-log-outputs
    machine: {packages: {vllm: 0.11.0}}
  passes:
    command: vllm serve {model} --enable-log-outputs --enable-log-requests
    machine: {packages: {vllm: 0.11.0}}

- id: request-metrics-without-stats
  cause: feature-conflict
  message: --enable-per-request-metrics needs the statistics that --disable-log-stats turns off
  explanation: vLLM prints `requires engine statistics logging`.
  source: https://github.com/vllm-project/vllm/blob/v0.35.0/vllm/entrypoints/common/cli_args.py
  about: --enable-per-request-metrics
  when: {engine: vllm, package.vllm: '>=0.25', flag.--enable-per-request-metrics: true, flag.--disable-log-stats: true}
  fixes:
  - {kind: safe, text: leave out --disable-log-stats, drop: [--disable-log-stats]}
  fails:
    command: vllm serve {model} --enable-per-request-metrics --disable-log-stats
    machine: {packages: {vllm: 0.35.0}}
  passes:
    command: vllm serve {model} --enable-per-request-metrics
    machine: {packages: {vllm: 0.35.0}}

- id: lora-modules-without-lora
  cause: feature-conflict
  message: --lora-modules names adapters, but LoRA is not enabled
  explanation: Without `--enable-lora` the engine has no LoRA layers, and fails when the server
    loads the adapters at start.
  source: https://github.com/vllm-project/vllm/blob/v0.11.0/vllm/engine/arg_utils.py
  about: --lora-modules
  when: {engine: vllm, package.vllm: '>=0.7', flag.--lora-modules: '*', flag.--enable-lora: [null, false]}
  fixes:
  - {kind: safe, text: --enable-lora, set: {--enable-lora: null}}
  fails:
    command: vllm serve {model} --lora-modules a={adapter}
    machine: {packages: {vllm: 0.11.0}}
    adapter: {r: 8, target_modules: [q_proj]}
  passes:
    command: vllm serve {model} --enable-lora --lora-modules a={adapter}
    machine: {packages: {vllm: 0.11.0}}
    adapter: {r: 8, target_modules: [q_proj]}

- id: lora-with-chunked-prefill
  cause: feature-conflict
  message: LoRA does not work with chunked prefill in this release
  explanation: vLLM prints `LoRA is not supported with chunked prefill yet`.
  source: https://github.com/vllm-project/vllm/blob/v0.6.3/vllm/config.py
  about: --enable-chunked-prefill
  when: {engine: vllm, package.vllm: <0.6.5, flag.--enable-chunked-prefill: true, flag.--enable-lora: true}
  fixes:
  - kind: tradeoff
    text: leave out --enable-chunked-prefill (long prompts hold up other requests)
    drop: [--enable-chunked-prefill]
  fails:
    command: vllm serve {model} --enable-lora --enable-chunked-prefill
    machine: {packages: {vllm: 0.6.3}}
  passes:
    command: vllm serve {model} --enable-lora --enable-chunked-prefill
    machine: {packages: {vllm: 0.6.5}}

- id: lora-with-offload
  cause: feature-conflict
  message: LoRA does not work with CPU offload in this release
  explanation: vLLM prints `CPU offload is not supported with LoRA yet`.
  source: https://github.com/vllm-project/vllm/blob/v0.7.3/vllm/config.py
  about: --cpu-offload-gb
  when: {engine: vllm, package.vllm: '>=0.7,<0.8.3', flag.--cpu-offload-gb: '>0', flag.--enable-lora: true}
  fixes:
  - {kind: tradeoff, text: leave out --cpu-offload-gb (all weights must fit on the GPUs), drop: [--cpu-offload-gb]}
  - {kind: manual, text: pip install 'vllm>=0.8.3'}
  fails:
    command: vllm serve {model} --enable-lora --cpu-offload-gb 1
    machine: {packages: {vllm: 0.7.3}}
  passes:
    command: vllm serve {model} --enable-lora --cpu-offload-gb 1
    machine: {packages: {vllm: 0.8.3}}

- id: prefix-cache-with-sliding-window
  cause: feature-conflict
  message: The V0 engine cannot cache prefixes for a model with a sliding window
  explanation: vLLM prints `Prefix caching is not supported with sliding window`.
  source: https://github.com/vllm-project/vllm/blob/v0.7.3/vllm/config.py
  about: --enable-prefix-caching
  when:
    engine: vllm
    package.vllm: '>=0.4.3,<0.8'
    flag.--enable-prefix-caching: true
    flag.--disable-sliding-window: [null, false]
    env.VLLM_USE_V1: [null, '0']
    model_type: [mistral, phi3, starcoder2]
    sliding: true
  fixes:
  - kind: tradeoff
    text: leave out --enable-prefix-caching (shared prompts are computed again)
    drop: [--enable-prefix-caching]
  fails:
    command: vllm serve {model} --enable-prefix-caching
    machine: {packages: {vllm: 0.7.3}}
    model: {zoo: mistralai/Mistral-7B-Instruct-v0.3, config: {sliding_window: 4096}}
  passes:
    command: vllm serve {model}
    machine: {packages: {vllm: 0.7.3}}
    model: {zoo: mistralai/Mistral-7B-Instruct-v0.3, config: {sliding_window: 4096}}

- id: chunked-prefill-with-sliding-window
  cause: feature-conflict
  message: Chunked prefill does not work with a sliding window under the old block manager
  explanation: vLLM prints `Chunked prefill is not supported with sliding window`.
  source: https://github.com/vllm-project/vllm/blob/v0.6.2/vllm/engine/arg_utils.py
  about: --enable-chunked-prefill
  when:
    engine: vllm
    package.vllm: '>=0.6,<0.6.3'
    flag.--enable-chunked-prefill: true
    flag.--use-v2-block-manager: null
    flag.--num-scheduler-steps: [null, 1]
    flag.--disable-sliding-window: [null, false]
    model_type: [mistral, phi3, starcoder2]
    sliding: true
  fixes:
  - {kind: safe, text: --use-v2-block-manager, set: {--use-v2-block-manager: null}}
  fails:
    command: vllm serve {model} --enable-chunked-prefill
    machine: {packages: {vllm: 0.6.2}}
    model: {zoo: mistralai/Mistral-7B-Instruct-v0.3, config: {sliding_window: 4096}}
  passes:
    command: vllm serve {model} --enable-chunked-prefill --use-v2-block-manager
    machine: {packages: {vllm: 0.6.2}}
    model: {zoo: mistralai/Mistral-7B-Instruct-v0.3, config: {sliding_window: 4096}}

- id: multi-step-with-chunked-prefill
  cause: feature-conflict
  message: Multi-step scheduling does not work with chunked prefill in this release
  explanation: vLLM prints `Chunked prefill is not supported with multi-step`.
  source: https://github.com/vllm-project/vllm/blob/v0.6.2/vllm/engine/arg_utils.py
  about: --num-scheduler-steps
  when:
    engine: vllm
    package.vllm: '>=0.6,<0.6.3'
    flag.--num-scheduler-steps: '>1'
    flag.--enable-chunked-prefill: true
  fixes:
  - {kind: tradeoff, text: leave out --num-scheduler-steps (a little less throughput), drop: [--num-scheduler-steps]}
  fails:
    command: vllm serve {model} --num-scheduler-steps 8 --enable-chunked-prefill
    machine: {packages: {vllm: 0.6.2}}
  passes:
    command: vllm serve {model} --num-scheduler-steps 8 --enable-chunked-prefill
    machine: {packages: {vllm: 0.6.3}}

- id: multi-step-with-speculation
  cause: speculative
  message: Multi-step scheduling does not work with speculative decoding
  explanation: vLLM prints `Speculative decoding is not supported with multi-step`.
  source: https://github.com/vllm-project/vllm/blob/v0.7.3/vllm/engine/arg_utils.py
  about: --num-scheduler-steps
  when: {engine: vllm, package.vllm: '>=0.6,<0.10.1', flag.--num-scheduler-steps: '>1', speculation: '*'}
  fixes:
  - {kind: tradeoff, text: leave out --num-scheduler-steps (a little less throughput), drop: [--num-scheduler-steps]}
  fails:
    command: vllm serve {model} --speculative-model [ngram] --num-speculative-tokens 3 --ngram-prompt-lookup-max 4 --num-scheduler-steps 8
    machine: {packages: {vllm: 0.7.3}}
  passes:
    command: vllm serve {model} --speculative-model [ngram] --num-speculative-tokens 3 --ngram-prompt-lookup-max 4
    machine: {packages: {vllm: 0.7.3}}

- id: speculation-with-old-block-manager
  cause: speculative
  message: Speculative decoding needs --use-v2-block-manager in this release
  explanation: vLLM prints `Speculative decoding requires usage of the V2 block manager`.
  source: https://github.com/vllm-project/vllm/blob/v0.6.2/vllm/config.py
  about: --use-v2-block-manager
  when: {engine: vllm, package.vllm: '>=0.4.1,<0.6.3', speculation: '*', flag.--use-v2-block-manager: null}
  fixes:
  - {kind: safe, text: --use-v2-block-manager, set: {--use-v2-block-manager: null}}
  fails:
    command: vllm serve {model} --speculative-model [ngram] --num-speculative-tokens 3 --ngram-prompt-lookup-max 4
    machine: {packages: {vllm: 0.6.2}}
  passes:
    command: vllm serve {model} --speculative-model [ngram] --num-speculative-tokens 3 --ngram-prompt-lookup-max 4 --use-v2-block-manager
    machine: {packages: {vllm: 0.6.2}}

- id: speculation-with-chunked-prefill
  cause: speculative
  message: Speculative decoding does not work with chunked prefill in this release
  explanation: vLLM prints that the two are `currently mutually exclusive`.
  source: https://github.com/vllm-project/vllm/blob/v0.6.3/vllm/config.py
  about: --enable-chunked-prefill
  when: {engine: vllm, package.vllm: '>=0.6,<0.6.4', flag.--enable-chunked-prefill: true, speculation: '*'}
  fixes:
  - kind: tradeoff
    text: leave out --enable-chunked-prefill (long prompts hold up other requests)
    drop: [--enable-chunked-prefill]
  fails:
    command: vllm serve {model} --speculative-model [ngram] --num-speculative-tokens 3 --ngram-prompt-lookup-max 4 --enable-chunked-prefill
    machine: {packages: {vllm: 0.6.3}}
  passes:
    command: vllm serve {model} --speculative-model [ngram] --num-speculative-tokens 3 --ngram-prompt-lookup-max 4 --enable-chunked-prefill
    machine: {packages: {vllm: 0.6.5}}

- id: speculation-with-pipeline-v0
  cause: speculative
  message: Speculative decoding does not work with pipeline parallelism in this release
  explanation: vLLM prints `Speculative decoding is currently incompatible with pipeline parallelism`.
  source: https://github.com/vllm-project/vllm/blob/v0.7.3/vllm/spec_decode/spec_decode_worker.py
  when: {engine: vllm, package.vllm: '>=0.6.5,<0.8', speculation: '*', pp: '>1'}
  fixes:
  - kind: tradeoff
    text: leave out speculation (decoding is slower)
    drop: [--speculative-config, --speculative-model, --num-speculative-tokens, --ngram-prompt-lookup-max, --ngram-prompt-lookup-min]
  fails:
    command: vllm serve {model} --speculative-model [ngram] --num-speculative-tokens 3 --ngram-prompt-lookup-max 4 -pp 2
    machine: {packages: {vllm: 0.7.3}}
  passes:
    command: vllm serve {model} --speculative-model [ngram] --num-speculative-tokens 3 --ngram-prompt-lookup-max 4
    machine: {packages: {vllm: 0.7.3}}

- id: async-scheduling-with-pipeline
  cause: feature-conflict
  message: --async-scheduling does not work with pipeline parallelism in this release
  explanation: vLLM prints `Async scheduling is not supported with pipeline-parallel-size > 1`.
  source: https://github.com/vllm-project/vllm/blob/v0.11.0/vllm/engine/arg_utils.py
  about: --async-scheduling
  when: {engine: vllm, package.vllm: '>=0.10,<0.15', flag.--async-scheduling: true, pp: '>1'}
  fixes:
  - {kind: tradeoff, text: leave out --async-scheduling (a little less throughput), drop: [--async-scheduling]}
  fails:
    command: vllm serve {model} --async-scheduling -pp 2
    machine: {packages: {vllm: 0.11.0}}
  passes:
    command: vllm serve {model} --async-scheduling -pp 2
    machine: {packages: {vllm: 0.15.0}}

- id: async-scheduling-with-speculation
  cause: speculative
  message: --async-scheduling does not work with speculative decoding in this release
  explanation: vLLM prints `speculative decoding is not supported with async scheduling`.
  source: https://github.com/vllm-project/vllm/blob/v0.11.0/vllm/engine/arg_utils.py
  about: --async-scheduling
  when: {engine: vllm, package.vllm: '>=0.10,<0.11.1', flag.--async-scheduling: true, speculation: '*'}
  fixes:
  - {kind: tradeoff, text: leave out --async-scheduling (a little less throughput), drop: [--async-scheduling]}
  fails:
    command: vllm serve {model} --speculative-config '{"method":"ngram","num_speculative_tokens":3}' --async-scheduling
    machine: {packages: {vllm: 0.11.0}}
  passes:
    command: vllm serve {model} --speculative-config '{"method":"ngram","num_speculative_tokens":3}'
    machine: {packages: {vllm: 0.11.0}}

- id: async-scheduling-with-ngram
  cause: speculative
  message: --async-scheduling does not work with drafts that are made on the CPU
  explanation: vLLM prints that async scheduling is `only supported with EAGLE/MTP` and the like.
  source: https://github.com/vllm-project/vllm/blob/v0.19.1/vllm/config/vllm.py
  about: --async-scheduling
  when: {engine: vllm, package.vllm: '>=0.11.1,<0.33', flag.--async-scheduling: true, speculation: [ngram, suffix]}
  fixes:
  - {kind: tradeoff, text: leave out --async-scheduling (a little less throughput), drop: [--async-scheduling]}
  fails:
    command: vllm serve {model} --speculative-config '{"method":"ngram","num_speculative_tokens":3}' --async-scheduling
    machine: {packages: {vllm: 0.19.1}}
  passes:
    command: vllm serve {model} --speculative-config '{"method":"ngram","num_speculative_tokens":3}'
    machine: {packages: {vllm: 0.19.1}}

- id: async-scheduling-with-ray
  cause: feature-conflict
  message: --async-scheduling does not work with the Ray executor in this release
  explanation: vLLM prints that async scheduling only supports the `mp`, `uni` or `external_launcher`
    executors.
  source: https://github.com/vllm-project/vllm/blob/v0.13.0/vllm/config/vllm.py
  about: --async-scheduling
  when: {engine: vllm, package.vllm: '>=0.11.1,<0.20', flag.--async-scheduling: true, executor: ray}
  fixes:
  - {kind: tradeoff, text: leave out --async-scheduling (a little less throughput), drop: [--async-scheduling]}
  fails:
    command: vllm serve {model} --async-scheduling --distributed-executor-backend ray
    machine: {packages: {vllm: 0.13.0}}
  passes:
    command: vllm serve {model} --async-scheduling
    machine: {packages: {vllm: 0.13.0}}

- id: suffix-decoding-package
  cause: package-missing
  message: Suffix decoding needs the arctic-inference package
  explanation: vLLM prints `Arctic Inference is required for suffix decoding`.
  source: https://github.com/vllm-project/vllm/blob/v0.19.1/vllm/config/speculative.py
  when: {engine: vllm, package.vllm: '>=0.11.1,<0.34', speculation: suffix, package.arctic-inference: null}
  fixes:
  - {kind: manual, text: pip install arctic-inference}
  - kind: tradeoff
    text: leave out speculation (decoding is slower)
    drop: [--speculative-config, --speculative-model, --num-speculative-tokens, --ngram-prompt-lookup-max, --ngram-prompt-lookup-min]
  fails:
    command: vllm serve {model} --speculative-config '{"method":"suffix","num_speculative_tokens":3}'
    machine: {packages: {vllm: 0.19.1, arctic-inference: null}}
  passes:
    command: vllm serve {model} --speculative-config '{"method":"ngram","num_speculative_tokens":3}'
    machine: {packages: {vllm: 0.19.1, arctic-inference: null}}

- id: nodes-with-ray
  cause: feature-conflict
  message: --nnodes does not go with the Ray executor
  explanation: Ray finds its nodes by itself. `--nnodes` and `--node-rank` are for the `mp` executor,
    with one command on each node.
  source: https://github.com/vllm-project/vllm/blob/v0.13.0/vllm/config/parallel.py
  about: --nnodes
  when: {engine: vllm, package.vllm: '>=0.11.1', flag.--nnodes: '>1', executor: ray}
  fixes:
  - kind: manual
    text: for Ray, leave out --nnodes and --node-rank and run one command; otherwise leave out --distributed-executor-backend
  fails:
    command: vllm serve {model} -tp 2 --nnodes 2 --distributed-executor-backend ray
    machine: {packages: {vllm: 0.13.0}}
  passes:
    command: vllm serve {model} -tp 2 --nnodes 2
    machine: {packages: {vllm: 0.13.0}}

- id: headless-with-api-servers
  cause: feature-conflict
  message: A headless node starts no API servers, so it takes no --api-server-count
  explanation: vLLM prints that the flag `cannot be used with --headless`.
  source: https://github.com/vllm-project/vllm/blob/v0.19.1/vllm/entrypoints/cli/serve.py
  about: --api-server-count
  when: {engine: vllm, package.vllm: '>=0.9.1', flag.--api-server-count: '>1', headless: true}
  fixes:
  - {kind: safe, text: leave out --api-server-count, drop: [--api-server-count]}
  fails:
    command: vllm serve {model} --headless --api-server-count 2
    machine: {packages: {vllm: 0.19.1}}
  passes:
    command: vllm serve {model} --api-server-count 2
    machine: {packages: {vllm: 0.19.1}}

- id: runtime-lora-with-api-servers
  cause: feature-conflict
  message: Adapters cannot be loaded at run time behind several API servers
  explanation: vLLM prints `VLLM_ALLOW_RUNTIME_LORA_UPDATING cannot be used with api_server_count
    > 1`.
  source: https://github.com/vllm-project/vllm/blob/v0.19.1/vllm/entrypoints/cli/serve.py
  about: --api-server-count
  when:
    engine: vllm
    package.vllm: '>=0.9.1'
    flag.--api-server-count: '>1'
    env.VLLM_ALLOW_RUNTIME_LORA_UPDATING: ['1', 'true', 'True']
  fixes:
  - {kind: tradeoff, text: --api-server-count 1 (one process tokenises all requests), set: {--api-server-count: 1}}
  fails:
    command: VLLM_ALLOW_RUNTIME_LORA_UPDATING=1 vllm serve {model} --api-server-count 2
    machine: {packages: {vllm: 0.19.1}}
  passes:
    command: vllm serve {model} --api-server-count 2
    machine: {packages: {vllm: 0.19.1}}

- id: external-balancing-without-experts
  cause: feature-conflict
  message: Externally balanced data parallelism is only for mixture-of-experts models
  explanation: Ranks of a dense model need nothing from each other, so vLLM asks for separate
    servers.
  source: https://github.com/vllm-project/vllm/blob/v0.35.0/vllm/engine/arg_utils.py
  about: --data-parallel-rank
  when: {engine: vllm, package.vllm: '>=0.21', flag.--data-parallel-rank: '*', dp: '>1', moe: false}
  fixes:
  - {kind: safe, text: run each rank as a server of its own, drop: [--data-parallel-rank, --data-parallel-size]}
  fails:
    command: vllm serve {model} -dp 2 --data-parallel-rank 0
    machine: {packages: {vllm: 0.35.0}}
  passes:
    command: vllm serve {model} -dp 2
    machine: {packages: {vllm: 0.35.0}}

- id: media-limit-on-text-model
  cause: feature-conflict
  message: --limit-mm-per-prompt is refused for a model that takes only text
  explanation: vLLM prints `limit_mm_per_prompt is only supported for multimodal models`.
  source: https://github.com/vllm-project/vllm/blob/v0.8.5/vllm/config.py
  about: --limit-mm-per-prompt
  when:
    engine: vllm
    package.vllm: '>=0.6,<0.10.1'
    flag.--limit-mm-per-prompt: '*'
    architecture: [LlamaForCausalLM, MistralForCausalLM, MixtralForCausalLM, Qwen2ForCausalLM, Qwen3ForCausalLM, Qwen3MoeForCausalLM, Gemma2ForCausalLM, Gemma3ForCausalLM, Phi3ForCausalLM, DeepseekV3ForCausalLM]
    format: [safetensors, bin]
    flag.--config-format: [null, hf, auto]
  fixes:
  - {kind: safe, text: leave out --limit-mm-per-prompt, drop: [--limit-mm-per-prompt]}
  fails:
    command: vllm serve {model} --limit-mm-per-prompt image=2
    machine: {packages: {vllm: 0.8.5}}
  passes:
    command: vllm serve {model} --limit-mm-per-prompt image=2
    machine: {packages: {vllm: 0.10.1}}

- id: sleep-mode-on-rocm
  cause: feature-conflict
  message: Sleep mode needs an NVIDIA GPU in this release
  explanation: vLLM prints `Sleep mode is not supported on current platform`.
  source: https://github.com/vllm-project/vllm/blob/v0.9.2/vllm/config.py
  about: --enable-sleep-mode
  when: {engine: vllm, package.vllm: '>=0.7,<0.11.1', flag.--enable-sleep-mode: true, vendor: amd}
  fixes:
  - kind: tradeoff
    text: leave out --enable-sleep-mode (the server cannot give its memory back)
    drop: [--enable-sleep-mode]
  fails:
    command: vllm serve {model} --enable-sleep-mode
    machine: {packages: {vllm: 0.9.2}}
    gpus: MI300X
  passes:
    command: vllm serve {model} --enable-sleep-mode
    machine: {packages: {vllm: 0.9.2}}
    gpus: H100 80GB HBM3

- id: mamba-block-without-prefix-cache
  cause: feature-conflict
  message: --mamba-block-size needs prefix caching
  explanation: vLLM prints `--mamba-block-size can only be set with --enable-prefix-caching`.
  source: https://github.com/vllm-project/vllm/blob/v0.19.1/vllm/config/vllm.py
  about: --mamba-block-size
  when: {engine: vllm, package.vllm: '>=0.11.1', flag.--mamba-block-size: '*', flag.--enable-prefix-caching: false}
  fixes:
  - {kind: safe, text: leave out --mamba-block-size, drop: [--mamba-block-size]}
  fails:
    command: vllm serve {model} --mamba-block-size 256 --no-enable-prefix-caching
    machine: {packages: {vllm: 0.19.1}}
  passes:
    command: vllm serve {model} --mamba-block-size 256 --enable-prefix-caching
    machine: {packages: {vllm: 0.19.1}}

- id: state-prefix-cache-without-chunking
  cause: feature-conflict
  message: Prefix caching of linear-attention state needs chunked prefill
  explanation: State is saved where a chunk ends. vLLM prints `Chunked prefill is required for
    mamba cache mode`.
  source: https://github.com/vllm-project/vllm/blob/v0.19.1/vllm/model_executor/models/config.py
  about: --enable-chunked-prefill
  when:
    engine: vllm
    package.vllm: '>=0.17,<0.35'
    flag.--enable-chunked-prefill: false
    flag.--enable-prefix-caching: true
    model_type: [qwen3_next, qwen3_5, qwen3_5_moe]
  fixes:
  - {kind: safe, text: --enable-chunked-prefill, set: {--enable-chunked-prefill: null}}
  fails:
    command: vllm serve {model} --enable-prefix-caching --no-enable-chunked-prefill
    machine: {packages: {vllm: 0.19.1}}
    model: {zoo: Qwen/Qwen3.5-4B}
  passes:
    command: vllm serve {model} --enable-prefix-caching
    machine: {packages: {vllm: 0.19.1}}
    model: {zoo: Qwen/Qwen3.5-4B}

- id: kv-offload-without-size
  cause: flag-invalid
  message: --kv-offloading-backend needs --kv-offloading-size
  explanation: vLLM prints `You must set kv_offloading_size when kv_offloading_backend is set`.
  source: https://github.com/vllm-project/vllm/blob/v0.13.0/vllm/config/vllm.py
  about: --kv-offloading-backend
  when:
    engine: vllm
    package.vllm: '>=0.11.1,<0.14'
    flag.--kv-offloading-backend: '*'
    flag.--kv-offloading-size: null
  fixes:
  - {kind: manual, text: 'add --kv-offloading-size, in GiB of host memory'}
  - kind: tradeoff
    text: leave out --kv-offloading-backend (the cache stays on the GPU)
    drop: [--kv-offloading-backend]
  fails:
    command: vllm serve {model} --kv-offloading-backend native
    machine: {packages: {vllm: 0.13.0}}
  passes:
    command: vllm serve {model} --kv-offloading-backend native --kv-offloading-size 8
    machine: {packages: {vllm: 0.13.0}}

- id: bitsandbytes-with-tensor-parallel
  cause: quantization-unsupported
  message: A checkpoint saved by bitsandbytes cannot be split by tensor parallelism
  explanation: Its scales belong to whole matrices. vLLM prints `Prequant BitsAndBytes models
    with tensor parallelism is not supported`.
  source: https://github.com/vllm-project/vllm/blob/v0.9.2/vllm/model_executor/model_loader/bitsandbytes_loader.py
  about: --tensor-parallel-size
  when: {engine: vllm, package.vllm: '>=0.6.2,<0.28', tp: '>1', quant_method: bitsandbytes}
  fixes:
  - {kind: manual, text: use --pipeline-parallel-size in place of --tensor-parallel-size}
  fails:
    command: vllm serve {model} -tp 2
    machine: {packages: {vllm: 0.9.2}}
    model: {resize: {quantization_config: {quant_method: bitsandbytes, load_in_4bit: true}}}
  passes:
    command: vllm serve {model} -pp 2
    machine: {packages: {vllm: 0.9.2}}
    model: {resize: {quantization_config: {quant_method: bitsandbytes, load_in_4bit: true}}}

- id: sinks-with-flash-attention
  cause: attention-backend
  message: FlashAttention has attention sinks only on Hopper
  explanation: vLLM prints `Sinks are only supported in FlashAttention 3`. Left to itself it picks
    Triton attention.
  source: https://github.com/vllm-project/vllm/blob/v0.11.0/vllm/v1/attention/backends/flash_attn.py
  about: VLLM_ATTENTION_BACKEND
  when:
    engine: vllm
    package.vllm: '>=0.10.1,<0.11.1'
    attention_backend: [FLASH_ATTN, FLASH_ATTN_VLLM_V1]
    model_type: gpt_oss
    capability: '!=90'
  fixes:
  - {kind: safe, text: unset VLLM_ATTENTION_BACKEND, env: {VLLM_ATTENTION_BACKEND: null}}
  fails:
    command: VLLM_ATTENTION_BACKEND=FLASH_ATTN vllm serve {model}
    machine: {packages: {vllm: 0.11.0}}
    model: {zoo: openai/gpt-oss-20b}
    gpus: A100-SXM4-80GB
  passes:
    command: vllm serve {model}
    machine: {packages: {vllm: 0.11.0}}
    model: {zoo: openai/gpt-oss-20b}
    gpus: A100-SXM4-80GB

- id: soft-cap-with-xformers
  cause: attention-backend
  message: xFormers, the only backend before Ampere, cannot cap attention logits in this release
  explanation: vLLM prints `XFormers does not support attention logits soft capping`.
  source: https://github.com/vllm-project/vllm/blob/v0.6.3/vllm/attention/backends/xformers.py
  when:
    engine: vllm
    package.vllm: '>=0.5.4,<0.6.5'
    attention_backend: [null, XFORMERS]
    capability: <80
    config.attn_logit_softcapping: '*'
  fixes:
  - {kind: manual, text: pip install 'vllm>=0.6.5'}
  fails:
    command: vllm serve {model} --dtype half
    machine: {packages: {vllm: 0.6.3}}
    model: {zoo: google/gemma-2-9b-it}
    gpus: V100-SXM2-32GB
  passes:
    command: vllm serve {model} --dtype half
    machine: {packages: {vllm: 0.6.5}}
    model: {zoo: google/gemma-2-9b-it}
    gpus: V100-SXM2-32GB

- id: sdpa-backend-on-cuda
  cause: attention-backend
  message: This attention backend does not exist for NVIDIA GPUs
  explanation: vLLM prints `Invalid attention backend for cuda`. TORCH_SDPA is the CPU backend.
  source: https://github.com/vllm-project/vllm/blob/v0.8.5/vllm/platforms/cuda.py
  about: VLLM_ATTENTION_BACKEND
  when:
    engine: vllm
    package.vllm: '>=0.7,<0.11'
    attention_backend: [TORCH_SDPA, ROCM_FLASH]
    vendor: nvidia
    mla: false
  fixes:
  - {kind: safe, text: unset VLLM_ATTENTION_BACKEND, env: {VLLM_ATTENTION_BACKEND: null}}
  fails:
    command: VLLM_ATTENTION_BACKEND=TORCH_SDPA vllm serve {model}
    machine: {packages: {vllm: 0.8.5}}
  passes:
    command: vllm serve {model}
    machine: {packages: {vllm: 0.8.5}}

- id: block-size-above-32
  cause: flag-invalid
  message: The CUDA attention kernel of this release takes blocks of at most 32 tokens
  explanation: vLLM prints `CUDA Paged Attention kernel only supports block sizes up to 32`.
  source: https://github.com/vllm-project/vllm/blob/v0.6.6/vllm/config.py
  about: --block-size
  when: {engine: vllm, package.vllm: '>=0.6.6,<0.7', flag.--block-size: '>32', vendor: nvidia}
  fixes:
  - {kind: safe, text: leave out --block-size, drop: [--block-size]}
  fails:
    command: vllm serve {model} --block-size 128
    machine: {packages: {vllm: 0.6.6}}
  passes:
    command: vllm serve {model} --block-size 32
    machine: {packages: {vllm: 0.6.6}}

- id: compressed-kv-needs-fp8
  cause: kv-dtype-unsupported
  message: The compressed attention of this family keeps its KV cache only in FP8
  explanation: vLLM prints `DeepseekV4 only supports fp8 kv-cache format for now, got auto`. From
    0.30 it chooses FP8 by itself.
  source: https://github.com/vllm-project/vllm/blob/v0.24.0/vllm/models/deepseek_v4/attention.py
  about: --kv-cache-dtype
  when:
    engine: vllm
    package.vllm: '>=0.20,<0.30'
    kv_dtype: [null, bfloat16]
    attention_backend: null
    model_type: deepseek_v4
    vendor: nvidia
  fixes:
  - {kind: safe, text: --kv-cache-dtype fp8, set: {--kv-cache-dtype: fp8}}
  fails:
    command: vllm serve {model}
    machine: {packages: {vllm: 0.24.0}}
    model: {config: {model_type: deepseek_v4}}
  passes:
    command: vllm serve {model} --kv-cache-dtype fp8
    machine: {packages: {vllm: 0.24.0}}
    model: {config: {model_type: deepseek_v4}}

- id: sleep-mode-with-expandable-segments
  cause: feature-conflict
  message: Sleep mode does not work with expandable segments in this release
  explanation: vLLM prints `Expandable segments are not compatible with memory pool`.
  source: https://github.com/vllm-project/vllm/blob/v0.11.0/vllm/device_allocator/cumem.py
  about: --enable-sleep-mode
  when:
    engine: vllm
    package.vllm: '>=0.8,<0.20.1'
    flag.--enable-sleep-mode: true
    env.PYTORCH_CUDA_ALLOC_CONF: expandable_segments:True
  fixes:
  - {kind: safe, text: unset PYTORCH_CUDA_ALLOC_CONF, env: {PYTORCH_CUDA_ALLOC_CONF: null}}
  fails:
    command: PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True vllm serve {model} --enable-sleep-mode
    machine: {packages: {vllm: 0.11.0}}
  passes:
    command: PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True vllm serve {model} --enable-sleep-mode
    machine: {packages: {vllm: 0.21.0}}

- id: soft-cap-needs-flashinfer
  cause: attention-backend
  message: Only FlashInfer can cap attention logits in this release
  explanation: vLLM prints `Please use Flashinfer backend for models with logits_soft_cap`.
  source: https://github.com/vllm-project/vllm/blob/v0.5.1/vllm/worker/model_runner.py
  when:
    engine: vllm
    package.vllm: '>=0.5.1,<0.5.3'
    attention_backend: [null, FLASH_ATTN, XFORMERS]
    config.attn_logit_softcapping: '*'
  fixes:
  - {kind: manual, text: 'install flashinfer and set VLLM_ATTENTION_BACKEND=FLASHINFER, or pip install ''vllm>=0.5.4'''}
  fails:
    command: vllm serve {model}
    machine: {packages: {vllm: 0.5.1}}
    model: {zoo: google/gemma-2-9b-it}
  passes:
    command: vllm serve {model}
    machine: {packages: {vllm: 0.5.4}}
    model: {zoo: google/gemma-2-9b-it}

- id: lora-rank-size
  cause: flag-invalid
  message: --max-lora-rank must be a size that the kernels have, such as 8, 16, 32, 64, 128 or
    256
  explanation: It is an upper limit, so the next size up serves an adapter of any rank.
  source: https://github.com/vllm-project/vllm/blob/v0.9.2/vllm/config.py
  about: --max-lora-rank
  when:
    engine: vllm
    package.vllm: '>=0.6,<0.11.1'
    flag.--max-lora-rank: '!=1,!=8,!=16,!=32,!=64,!=128,!=256,!=320,!=512'
    flag.--enable-lora: true
  fixes:
  - {kind: manual, text: round --max-lora-rank up to the next of these}
  fails:
    command: vllm serve {model} --enable-lora --max-lora-rank 24
    machine: {packages: {vllm: 0.9.2}}
  passes:
    command: vllm serve {model} --enable-lora --max-lora-rank 32
    machine: {packages: {vllm: 0.9.2}}

- id: sinks-with-fp8-cache-on-hopper
  cause: kv-dtype-unsupported
  message: The FlashAttention 3 of this release cannot combine attention sinks with an FP8 KV cache
  explanation: The server starts, and the first request kills the engine.
  source: https://github.com/vllm-project/vllm/issues/23832
  about: --kv-cache-dtype
  when:
    engine: vllm
    package.vllm: '>=0.10.1,<0.10.2'
    model_type: gpt_oss
    capability: 90
    kv_dtype: [fp8, fp8_e4m3]
    attention_backend: null
  fixes:
  - {kind: tradeoff, text: leave out --kv-cache-dtype (the cache holds fewer tokens), drop: [--kv-cache-dtype]}
  fails:
    command: vllm serve {model} --kv-cache-dtype fp8
    machine: {packages: {vllm: 0.10.1.1}}
    model: {zoo: openai/gpt-oss-20b}
  passes:
    command: vllm serve {model}
    machine: {packages: {vllm: 0.10.1.1}}
    model: {zoo: openai/gpt-oss-20b}
