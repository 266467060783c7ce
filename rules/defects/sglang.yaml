# Settings that certain releases of SGLang refuse.

- &before-turing
  id: sglang-needs-turing
  cause: arch-not-built
  message: SGLang needs compute capability 7.5 or later
  explanation: It stops with `SGLang only supports sm75 and above`. vLLM's wheels kept Volta for longer.
  source: https://github.com/sgl-project/sglang/blob/v0.5.9/python/sglang/srt/model_executor/model_runner.py
  when: {engine: sglang, capability: '>=70,<75'}
  hides: [dtype-unsupported, attention-backend]
  fixes:
  - {kind: manual, text: use vLLM 0.19 or earlier on a V100}
  fails:
    command: python -m sglang.launch_server --model-path {model}
    machine: {packages: {sglang: 0.4.6}}
    gpus: V100-SXM2-32GB
  passes:
    command: python -m sglang.launch_server --model-path {model}
    machine: {packages: {sglang: 0.4.6}}
    gpus: T4

- <<: *before-turing
  id: sglang-before-turing
  explanation: It stops with `SGLang only supports sm75 and above`. Before Volta, vLLM's wheels are no way out.
  when: {engine: sglang, capability: <70}
  fixes:
  - {kind: manual, text: 'use a newer GPU, or build vLLM from source for this one'}
  fails:
    command: python -m sglang.launch_server --model-path {model}
    machine: {packages: {sglang: 0.4.6}, gpus: [{vendor: nvidia, arch: sm_61, memory_mib: 24576}]}

- id: sglang-fa3-gpu
  cause: attention-backend
  message: FlashAttention 3 runs only from Ampere to Hopper
  explanation: SGLang prints `FlashAttention v3 Backend requires SM>=80 and SM<=90`.
  source: https://github.com/sgl-project/sglang/blob/v0.5.9/python/sglang/srt/layers/attention/attention_registry.py
  about: --attention-backend
  when: {engine: sglang, package.sglang: '>=0.4.6.post2', attention_backend: fa3, capability: [<80, '>=100']}
  fixes:
  - {kind: safe, text: let the engine choose the backend, drop: [--attention-backend]}
  fails:
    command: python -m sglang.launch_server --model-path {model} --attention-backend fa3
    machine: {packages: {sglang: 0.5.9}}
    gpus: RTX 5090
  passes:
    command: python -m sglang.launch_server --model-path {model} --attention-backend fa3
    machine: {packages: {sglang: 0.5.9}}
    gpus: A100-SXM4-80GB

- id: sglang-fa3-before-hopper
  cause: attention-backend
  message: FlashAttention 3 needs Hopper in this release
  explanation: SGLang prints `FlashAttention v3 Backend requires SM>=90`.
  source: https://github.com/sgl-project/sglang/blob/v0.4.5/python/sglang/srt/model_executor/model_runner.py
  about: --attention-backend
  when: {engine: sglang, package.sglang: '>=0.4.4.post2,<0.4.6.post2', attention_backend: fa3, capability: <90}
  fixes:
  - {kind: safe, text: let the engine choose the backend, drop: [--attention-backend]}
  fails:
    command: python -m sglang.launch_server --model-path {model} --attention-backend fa3
    machine: {packages: {sglang: 0.4.5}}
    gpus: A100-SXM4-80GB
  passes:
    command: python -m sglang.launch_server --model-path {model} --attention-backend fa3
    machine: {packages: {sglang: 0.4.7}}
    gpus: A100-SXM4-80GB

- id: sglang-fa3-mla-before-hopper
  cause: attention-backend
  message: FlashAttention 3 does latent attention only on Hopper
  explanation: SGLang prints `FlashAttention v3 Backend requires SM>=80 and SM<=90`, although
    the GPU is in that range.
  source: https://github.com/sgl-project/sglang/blob/v0.5.9/python/sglang/srt/layers/attention/attention_registry.py
  about: --attention-backend
  when: {engine: sglang, package.sglang: '>=0.4.6.post2', attention_backend: fa3, capability: '>=80,<90', mla: true}
  fixes:
  - {kind: safe, text: let the engine choose the backend, drop: [--attention-backend]}
  fails:
    command: python -m sglang.launch_server --model-path {model} --attention-backend fa3
    machine: {packages: {sglang: 0.5.9}}
    gpus: A100-SXM4-80GB
    model: {zoo: deepseek-ai/DeepSeek-V3, resize: {num_hidden_layers: 4}}
  passes:
    command: python -m sglang.launch_server --model-path {model}
    machine: {packages: {sglang: 0.5.9}}
    gpus: A100-SXM4-80GB
    model: {zoo: deepseek-ai/DeepSeek-V3, resize: {num_hidden_layers: 4}}

- id: sglang-trtllm-mla-gpu
  cause: attention-backend
  message: This latent attention backend runs only on Blackwell
  explanation: SGLang prints that the backend `is only supported on Blackwell GPUs`.
  source: https://github.com/sgl-project/sglang/blob/v0.5.9/python/sglang/srt/server_args.py
  about: --attention-backend
  when:
    engine: sglang
    package.sglang: '>=0.4.10.post1'
    attention_backend: [trtllm_mla, cutedsl_mla]
    capability: <100
  fixes:
  - {kind: safe, text: let the engine choose the backend, drop: [--attention-backend]}
  fails:
    command: python -m sglang.launch_server --model-path {model} --attention-backend trtllm_mla
    machine: {packages: {sglang: 0.5.9}}
    model: {zoo: deepseek-ai/DeepSeek-V3, resize: {num_hidden_layers: 4}}
  passes:
    command: python -m sglang.launch_server --model-path {model}
    machine: {packages: {sglang: 0.5.9}}
    model: {zoo: deepseek-ai/DeepSeek-V3, resize: {num_hidden_layers: 4}}

- id: sglang-trtllm-mla-model
  cause: attention-backend
  message: The trtllm_mla backend is only for models with latent attention
  explanation: SGLang prints `trtllm_mla backend can only be used with MLA models`.
  source: https://github.com/sgl-project/sglang/blob/v0.5.9/python/sglang/srt/layers/attention/attention_registry.py
  about: --attention-backend
  when:
    engine: sglang
    package.sglang: '>=0.4.10.post1'
    attention_backend: trtllm_mla
    config.qk_rope_head_dim: null
    mla: false
  fixes:
  - {kind: safe, text: let the engine choose the backend, drop: [--attention-backend]}
  fails:
    command: python -m sglang.launch_server --model-path {model} --attention-backend trtllm_mla
    machine: {packages: {sglang: 0.5.9}}
    gpus: B200
  passes:
    command: python -m sglang.launch_server --model-path {model}
    machine: {packages: {sglang: 0.5.9}}
    gpus: B200

- id: sglang-trtllm-mha-gpu
  cause: attention-backend
  message: The trtllm_mha backend runs only on data-centre Blackwell in this release
  explanation: SGLang prints that the backend `is only supported on Blackwell GPUs (SM100)`.
  source: https://github.com/sgl-project/sglang/blob/v0.5.9/python/sglang/srt/server_args.py
  about: --attention-backend
  when:
    engine: sglang
    package.sglang: '>=0.5.0rc0,<0.5.19'
    attention_backend: trtllm_mha
    flag.--prefill-attention-backend: null
    capability: [<100, '>=120']
  fixes:
  - {kind: safe, text: let the engine choose the backend, drop: [--attention-backend]}
  fails:
    command: python -m sglang.launch_server --model-path {model} --attention-backend trtllm_mha
    machine: {packages: {sglang: 0.5.9}}
  passes:
    command: python -m sglang.launch_server --model-path {model} --attention-backend trtllm_mha
    machine: {packages: {sglang: 0.5.9}}
    gpus: B200

- id: sglang-trtllm-mha-model
  cause: attention-backend
  message: The trtllm_mha backend is not for models with latent attention
  explanation: SGLang prints `trtllm_mha backend can only be used with non-MLA models`.
  source: https://github.com/sgl-project/sglang/blob/v0.5.9/python/sglang/srt/layers/attention/attention_registry.py
  about: --attention-backend
  when: {engine: sglang, package.sglang: '>=0.5.0rc0', attention_backend: trtllm_mha, mla: true}
  fixes:
  - {kind: safe, text: let the engine choose the backend, drop: [--attention-backend]}
  fails:
    command: python -m sglang.launch_server --model-path {model} --attention-backend trtllm_mha
    machine: {packages: {sglang: 0.5.9}}
    gpus: B200
    model: {zoo: deepseek-ai/DeepSeek-V3, resize: {num_hidden_layers: 4}}
  passes:
    command: python -m sglang.launch_server --model-path {model}
    machine: {packages: {sglang: 0.5.9}}
    gpus: B200
    model: {zoo: deepseek-ai/DeepSeek-V3, resize: {num_hidden_layers: 4}}

- id: sglang-fa4-decode
  cause: attention-backend
  message: FlashAttention 4 serves only the prefill in this release
  explanation: SGLang prints `FA4 backend is only supported for prefill`.
  source: https://github.com/sgl-project/sglang/blob/v0.5.5/python/sglang/srt/server_args.py
  about: --attention-backend
  when: {engine: sglang, package.sglang: '>=0.5.4,<0.5.8', attention_backend: fa4}
  fixes:
  - {kind: safe, text: --prefill-attention-backend fa4, drop: [--attention-backend], set: {--prefill-attention-backend: fa4}}
  fails:
    command: python -m sglang.launch_server --model-path {model} --attention-backend fa4
    machine: {packages: {sglang: 0.5.5}}
    gpus: B200
  passes:
    command: python -m sglang.launch_server --model-path {model} --attention-backend fa4
    machine: {packages: {sglang: 0.5.9}}
    gpus: B200

- id: sglang-sinks-backend
  cause: attention-backend
  message: This backend has no attention sinks, which the model needs
  explanation: SGLang prints `GptOssForCausalLM requires one of [...] attention backend`.
  source: https://github.com/sgl-project/sglang/blob/v0.5.9/python/sglang/srt/server_args.py
  about: --attention-backend
  when:
    engine: sglang
    package.sglang: '>=0.5.0rc1'
    attention_backend: [flashinfer, torch_native, flex_attention]
    flag.--prefill-attention-backend: null
    architecture: GptOssForCausalLM
  fixes:
  - {kind: safe, text: let the engine choose the backend, drop: [--attention-backend]}
  fails:
    command: python -m sglang.launch_server --model-path {model} --attention-backend flashinfer
    machine: {packages: {sglang: 0.5.9}}
    model: {zoo: openai/gpt-oss-20b}
  passes:
    command: python -m sglang.launch_server --model-path {model} --attention-backend triton
    machine: {packages: {sglang: 0.5.9}}
    model: {zoo: openai/gpt-oss-20b}

- id: sglang-window-with-triton
  cause: attention-backend
  message: Triton attention has no sliding window in this release
  explanation: SGLang prints `Window attention is not supported in the triton attention backend`.
  source: https://github.com/sgl-project/sglang/blob/v0.4.6/python/sglang/srt/model_executor/model_runner.py
  about: --attention-backend
  when:
    engine: sglang
    package.sglang: '>=0.4,<0.4.7'
    attention_backend: triton
    model_type: [gemma2, gemma3, gemma3_text]
  fixes:
  - {kind: safe, text: let the engine choose the backend, drop: [--attention-backend]}
  fails:
    command: python -m sglang.launch_server --model-path {model} --attention-backend triton
    machine: {packages: {sglang: 0.4.6}}
    model: {zoo: google/gemma-3-1b-it}
  passes:
    command: python -m sglang.launch_server --model-path {model} --attention-backend triton
    machine: {packages: {sglang: 0.4.7}}
    model: {zoo: google/gemma-3-1b-it}

- id: sglang-nemotron-with-triton
  cause: attention-backend
  message: Triton attention takes the first layer for an attention layer, which here it is not
  explanation: SGLang prints `NemotronHForCausalLM does not support triton attention backend`.
  source: https://github.com/sgl-project/sglang/blob/v0.5.9/python/sglang/srt/server_args.py
  about: --attention-backend
  when:
    engine: sglang
    package.sglang: '>=0.5.7,<0.5.19'
    attention_backend: triton
    architecture: NemotronHForCausalLM
  fixes:
  - {kind: safe, text: let the engine choose the backend, drop: [--attention-backend]}
  fails:
    command: python -m sglang.launch_server --model-path {model} --attention-backend triton
    machine: {packages: {sglang: 0.5.9}}
    model: {zoo: nvidia/NVIDIA-Nemotron-Nano-9B-v2}
  passes:
    command: python -m sglang.launch_server --model-path {model}
    machine: {packages: {sglang: 0.5.9}}
    model: {zoo: nvidia/NVIDIA-Nemotron-Nano-9B-v2}

- id: sglang-linear-attention-on-blackwell
  cause: attention-backend
  message: On Blackwell this release runs gated delta networks only with triton or trtllm_mha
    attention
  explanation: SGLang prints that these are `the only supported backends on Blackwell GPUs for
    hybrid GDN models`.
  source: https://github.com/sgl-project/sglang/blob/v0.5.9/python/sglang/srt/layers/attention/attention_registry.py
  about: --attention-backend
  when:
    engine: sglang
    package.sglang: '>=0.5.3.post1,<0.5.10rc0'
    attention_backend: flashinfer
    capability: '>=100'
    model_type: [qwen3_next, qwen3_5, qwen3_5_moe]
  fixes:
  - {kind: safe, text: --attention-backend triton, set: {--attention-backend: triton}}
  fails:
    command: python -m sglang.launch_server --model-path {model} --attention-backend flashinfer
    machine: {packages: {sglang: 0.5.9}}
    gpus: B200
    model: {zoo: Qwen/Qwen3.5-4B}
  passes:
    command: python -m sglang.launch_server --model-path {model} --attention-backend triton
    machine: {packages: {sglang: 0.5.9}}
    gpus: B200
    model: {zoo: Qwen/Qwen3.5-4B}

- id: sglang-linear-attention-default-on-sm120
  cause: attention-backend
  message: On this GPU the default attention backend is one that gated delta networks refuse
  explanation: SGLang picks FlashInfer, then prints that triton and trtllm_mha are `the only supported
    backends on Blackwell GPUs for hybrid GDN models`.
  source: https://github.com/sgl-project/sglang/blob/v0.5.9/python/sglang/srt/layers/attention/attention_registry.py
  about: --attention-backend
  when:
    engine: sglang
    package.sglang: '>=0.5.8,<0.5.10rc0'
    attention_backend: null
    flag.--decode-attention-backend: null
    capability: '>=120'
    model_type: [qwen3_next, qwen3_5, qwen3_5_moe]
  fixes:
  - {kind: safe, text: --attention-backend triton, set: {--attention-backend: triton}}
  fails:
    command: python -m sglang.launch_server --model-path {model}
    machine: {packages: {sglang: 0.5.9}}
    gpus: RTX 5090
    model: {zoo: Qwen/Qwen3.5-4B}
  passes:
    command: python -m sglang.launch_server --model-path {model} --attention-backend triton
    machine: {packages: {sglang: 0.5.9}}
    gpus: RTX 5090
    model: {zoo: Qwen/Qwen3.5-4B}

- id: sglang-trtllm-mla-kv-dtype
  cause: kv-dtype-unsupported
  message: The trtllm_mla backend cannot read an e5m2 KV cache
  explanation: SGLang prints `TensorRT-LLM MLA backend only supports kv-cache-dtype of fp8_e4m3`.
  source: https://github.com/sgl-project/sglang/blob/v0.5.9/python/sglang/srt/server_args.py
  about: --kv-cache-dtype
  when: {engine: sglang, package.sglang: '>=0.5.0rc1', kv_dtype: fp8_e5m2, attention_backend: trtllm_mla}
  fixes:
  - {kind: safe, text: --kv-cache-dtype fp8_e4m3, set: {--kv-cache-dtype: fp8_e4m3}}
  fails:
    command: python -m sglang.launch_server --model-path {model} --attention-backend trtllm_mla --kv-cache-dtype fp8_e5m2
    machine: {packages: {sglang: 0.5.9}}
    gpus: B200
    model: {zoo: deepseek-ai/DeepSeek-V3, resize: {num_hidden_layers: 4}}
  passes:
    command: python -m sglang.launch_server --model-path {model} --attention-backend trtllm_mla
    machine: {packages: {sglang: 0.5.9}}
    gpus: B200
    model: {zoo: deepseek-ai/DeepSeek-V3, resize: {num_hidden_layers: 4}}

- id: sglang-triton-e4m3-before-ada
  cause: kv-dtype-unsupported
  message: Triton attention cannot read an e4m3 KV cache before Ada
  explanation: Triton prints `type fp8e4nv not supported in this architecture`. It does have e5m2
    there.
  source: https://github.com/sgl-project/sglang/blob/v0.5.9/python/sglang/srt/layers/attention/triton_backend.py
  about: --kv-cache-dtype
  when:
    engine: sglang
    package.sglang: '>=0.4.1.post6,<0.5.10'
    kv_dtype: fp8_e4m3
    attention_backend: triton
    capability: <89
  fixes:
  - {kind: tradeoff, text: --kv-cache-dtype fp8_e5m2 (one bit less of precision), set: {--kv-cache-dtype: fp8_e5m2}}
  fails:
    command: python -m sglang.launch_server --model-path {model} --attention-backend triton --kv-cache-dtype fp8_e4m3
    machine: {packages: {sglang: 0.5.9}}
    gpus: A100-SXM4-80GB
  passes:
    command: python -m sglang.launch_server --model-path {model} --attention-backend triton --kv-cache-dtype fp8_e4m3
    machine: {packages: {sglang: 0.5.9}}
    gpus: L4

- id: sglang-lora-with-radix-cache
  cause: feature-conflict
  message: LoRA needs --disable-radix-cache in this release
  explanation: SGLang prints that the `compatibility of lora and radix attention is in progress`.
  source: https://github.com/sgl-project/sglang/blob/v0.4.6/python/sglang/srt/server_args.py
  about: --lora-paths
  when: {engine: sglang, package.sglang: '>=0.4,<0.5.0rc1', flag.--lora-paths: '*', flag.--disable-radix-cache: null}
  fixes:
  - {kind: tradeoff, text: --disable-radix-cache (shared prompts are computed again), set: {--disable-radix-cache: null}}
  fails:
    command: python -m sglang.launch_server --model-path {model} --lora-paths a={adapter}
    machine: {packages: {sglang: 0.4.6}}
    adapter: {r: 8, target_modules: [q_proj]}
  passes:
    command: python -m sglang.launch_server --model-path {model} --lora-paths a={adapter}
    machine: {packages: {sglang: 0.5.1}}
    adapter: {r: 8, target_modules: [q_proj]}

- id: sglang-lora-without-shape
  cause: flag-invalid
  message: With no adapter named, --enable-lora needs --max-lora-rank and --lora-target-modules
  explanation: SGLang sizes its LoRA buffers at start, from the adapters or from these two flags.
  source: https://github.com/sgl-project/sglang/blob/v0.5.9/python/sglang/srt/server_args.py
  about: --enable-lora
  when:
    engine: sglang
    package.sglang: '>=0.4.9.post3'
    flag.--enable-lora: true
    flag.--lora-paths: null
    flag.--lora-target-modules: null
  fixes:
  - {kind: manual, text: add --max-lora-rank R --lora-target-modules all}
  fails:
    command: python -m sglang.launch_server --model-path {model} --enable-lora
    machine: {packages: {sglang: 0.5.9}}
  passes:
    command: python -m sglang.launch_server --model-path {model} --enable-lora --max-lora-rank 16 --lora-target-modules all
    machine: {packages: {sglang: 0.5.9}}

- id: sglang-lora-with-speculation
  cause: speculative
  message: LoRA works only with n-gram speculation in this release
  explanation: SGLang prints `Currently LoRA is only compatible with NGRAM speculative decoding`.
  source: https://github.com/sgl-project/sglang/blob/v0.5.9/python/sglang/srt/server_args.py
  about: --lora-paths
  when:
    engine: sglang
    package.sglang: '>=0.5.5.post3,<0.5.19'
    speculation: [eagle, eagle3, mtp, draft_model]
    flag.--lora-paths: '*'
  fixes:
  - kind: tradeoff
    text: leave out speculation (decoding is slower)
    drop: [--speculative-algorithm, --speculative-draft-model-path, --speculative-num-steps, --speculative-eagle-topk, --speculative-num-draft-tokens]
  fails:
    command: python -m sglang.launch_server --model-path {model} --lora-paths a={adapter} --speculative-algorithm NEXTN
    machine: {packages: {sglang: 0.5.9}}
    adapter: {r: 8, target_modules: [q_proj]}
  passes:
    command: python -m sglang.launch_server --model-path {model} --lora-paths a={adapter} --speculative-algorithm NGRAM
    machine: {packages: {sglang: 0.5.9}}
    adapter: {r: 8, target_modules: [q_proj]}

- id: sglang-speculation-with-pipeline
  cause: speculative
  message: Speculative decoding does not work with pipeline parallelism in this release
  explanation: SGLang prints `Pipeline parallelism is not compatible with overlap schedule, speculative
    decoding`.
  source: https://github.com/sgl-project/sglang/blob/v0.5.9/python/sglang/srt/server_args.py
  when: {engine: sglang, package.sglang: '>=0.4.6.post2,<0.5.20', speculation: '*', pp: '>1'}
  fixes:
  - kind: tradeoff
    text: leave out speculation (decoding is slower)
    drop: [--speculative-algorithm, --speculative-draft-model-path, --speculative-num-steps, --speculative-eagle-topk, --speculative-num-draft-tokens]
  fails:
    command: python -m sglang.launch_server --model-path {model} --speculative-algorithm NGRAM --pp-size 2
    machine: {packages: {sglang: 0.5.9}}
  passes:
    command: python -m sglang.launch_server --model-path {model} --speculative-algorithm NGRAM
    machine: {packages: {sglang: 0.5.9}}

- id: sglang-speculation-with-dp-attention
  cause: speculative
  message: This kind of speculation does not work with data-parallel attention
  explanation: SGLang prints that it `does not support dp attention`.
  source: https://github.com/sgl-project/sglang/blob/v0.5.9/python/sglang/srt/server_args.py
  about: --enable-dp-attention
  when:
    engine: sglang
    package.sglang: '>=0.5.3rc2'
    speculation: [ngram, draft_model]
    flag.--enable-dp-attention: true
    flag.--dp-size: '>1'
  fixes:
  - kind: tradeoff
    text: leave out speculation (decoding is slower)
    drop: [--speculative-algorithm, --speculative-draft-model-path, --speculative-num-steps, --speculative-eagle-topk, --speculative-num-draft-tokens]
  fails:
    command: python -m sglang.launch_server --model-path {model} --speculative-algorithm NGRAM --tp 2 --dp 2 --enable-dp-attention
    machine: {packages: {sglang: 0.5.9}}
  passes:
    command: python -m sglang.launch_server --model-path {model} --speculative-algorithm NGRAM --tp 2 --enable-dp-attention
    machine: {packages: {sglang: 0.5.9}}

- id: sglang-speculation-half-set
  cause: speculative
  message: Without --speculative-num-steps, the other sizes of the draft must be left out too
  explanation: SGLang picks all three sizes or none, and stops at a bare assertion otherwise.
  source: https://github.com/sgl-project/sglang/blob/v0.5.9/python/sglang/srt/server_args.py
  about: --speculative-num-draft-tokens
  when:
    engine: sglang
    package.sglang: ['>=0.4.4.post4,<0.5.14', '>=0.5.19']
    speculation: [eagle, eagle3, mtp]
    flag.--speculative-num-draft-tokens: '*'
    flag.--speculative-num-steps: null
    flag.--speculative-adaptive: null
  fixes:
  - {kind: safe, text: let the engine size the draft, drop: [--speculative-num-draft-tokens, --speculative-eagle-topk]}
  fails:
    command: python -m sglang.launch_server --model-path {model} --speculative-algorithm NEXTN --speculative-num-draft-tokens 4
    machine: {packages: {sglang: 0.5.9}}
  passes:
    command: python -m sglang.launch_server --model-path {model} --speculative-algorithm NEXTN
    machine: {packages: {sglang: 0.5.9}}

- id: sglang-tree-draft-with-trtllm
  cause: speculative
  message: The trtllm_mha backend verifies only a chain of draft tokens, not a tree
  explanation: SGLang prints `trtllm_mha backend only supports topk = 1 for speculative decoding`.
  source: https://github.com/sgl-project/sglang/blob/v0.5.9/python/sglang/srt/server_args.py
  about: --speculative-eagle-topk
  when:
    engine: sglang
    package.sglang: '>=0.5.1'
    flag.--speculative-eagle-topk: '>1'
    attention_backend: trtllm_mha
    speculation: [eagle, eagle3, mtp, draft_model]
  fixes:
  - {kind: safe, text: let the engine choose the backend, drop: [--attention-backend]}
  fails:
    command: python -m sglang.launch_server --model-path {model} --speculative-algorithm NEXTN --speculative-eagle-topk 4 --attention-backend trtllm_mha
    machine: {packages: {sglang: 0.5.9}}
  passes:
    command: python -m sglang.launch_server --model-path {model} --speculative-algorithm NEXTN --speculative-eagle-topk 4
    machine: {packages: {sglang: 0.5.9}}

- id: sglang-dflash-without-draft
  cause: speculative
  message: DFLASH speculation needs a draft model
  explanation: SGLang prints `DFLASH speculative decoding requires setting --speculative-draft-model-path`.
  source: https://github.com/sgl-project/sglang/blob/v0.5.11/python/sglang/srt/server_args.py
  about: --speculative-draft-model-path
  when: {engine: sglang, package.sglang: '>=0.5.11', speculation: dflash, flag.--speculative-draft-model-path: null}
  fixes:
  - {kind: manual, text: add --speculative-draft-model-path}
  - kind: tradeoff
    text: leave out speculation (decoding is slower)
    drop: [--speculative-algorithm, --speculative-draft-model-path, --speculative-num-steps, --speculative-eagle-topk, --speculative-num-draft-tokens]
  fails:
    command: python -m sglang.launch_server --model-path {model} --speculative-algorithm DFLASH
    machine: {packages: {sglang: 0.5.11}}
  passes:
    command: python -m sglang.launch_server --model-path {model} --speculative-algorithm NGRAM
    machine: {packages: {sglang: 0.5.11}}

- id: sglang-state-speculation-with-radix
  cause: speculative
  message: Speculating with a linear-attention model needs the extra state buffer, or no radix
    cache
  explanation: SGLang prints that speculative decoding `is not compatible with radix cache when
    using --mamba-scheduler-strategy no_buffer`.
  source: https://github.com/sgl-project/sglang/blob/v0.5.10/python/sglang/srt/server_args.py
  about: --disable-radix-cache
  when:
    engine: sglang
    package.sglang: '>=0.5.10rc0,<0.5.14'
    speculation: '*'
    flag.--disable-radix-cache: null
    flag.--mamba-scheduler-strategy: [null, auto, no_buffer]
    vendor: nvidia
    model_type: [qwen3_next, qwen3_5, qwen3_5_moe]
  fixes:
  - kind: safe
    text: --mamba-scheduler-strategy extra_buffer, with SGLANG_ENABLE_SPEC_V2=1
    set: {--mamba-scheduler-strategy: extra_buffer}
    env: {SGLANG_ENABLE_SPEC_V2: 1}
  fails:
    command: python -m sglang.launch_server --model-path {model} --speculative-algorithm NEXTN
    machine: {packages: {sglang: 0.5.10}}
    model: {zoo: Qwen/Qwen3.5-4B}
  passes:
    command: python -m sglang.launch_server --model-path {model} --speculative-algorithm NEXTN --disable-radix-cache
    machine: {packages: {sglang: 0.5.10}}
    model: {zoo: Qwen/Qwen3.5-4B}

- id: sglang-state-buffer-without-radix
  cause: feature-conflict
  message: The extra state buffer does not go with --disable-radix-cache
  explanation: SGLang prints `mamba extra_buffer is not compatible with --disable-radix-cache`.
  source: https://github.com/sgl-project/sglang/blob/v0.5.10/python/sglang/srt/server_args.py
  about: --mamba-scheduler-strategy
  when:
    engine: sglang
    package.sglang: '>=0.5.10rc0,<0.5.14'
    flag.--mamba-scheduler-strategy: extra_buffer
    flag.--disable-radix-cache: true
    model_type: [qwen3_next, qwen3_5, qwen3_5_moe]
  fixes:
  - {kind: safe, text: leave out --mamba-scheduler-strategy, drop: [--mamba-scheduler-strategy]}
  fails:
    command: python -m sglang.launch_server --model-path {model} --mamba-scheduler-strategy extra_buffer --disable-radix-cache
    machine: {packages: {sglang: 0.5.10}}
    model: {zoo: Qwen/Qwen3.5-4B}
  passes:
    command: python -m sglang.launch_server --model-path {model} --disable-radix-cache
    machine: {packages: {sglang: 0.5.10}}
    model: {zoo: Qwen/Qwen3.5-4B}

- id: sglang-hierarchy-without-radix
  cause: feature-conflict
  message: The hierarchical cache is built on the radix cache, which is turned off
  explanation: SGLang prints that the two arguments `are mutually exclusive`.
  source: https://github.com/sgl-project/sglang/blob/v0.5.9/python/sglang/srt/server_args.py
  about: --enable-hierarchical-cache
  when:
    engine: sglang
    package.sglang: '>=0.5.1'
    flag.--enable-hierarchical-cache: true
    flag.--disable-radix-cache: true
  fixes:
  - kind: tradeoff
    text: leave out --enable-hierarchical-cache (nothing is cached in host memory)
    drop: [--enable-hierarchical-cache]
  fails:
    command: python -m sglang.launch_server --model-path {model} --enable-hierarchical-cache --disable-radix-cache
    machine: {packages: {sglang: 0.5.9}}
  passes:
    command: python -m sglang.launch_server --model-path {model} --enable-hierarchical-cache
    machine: {packages: {sglang: 0.5.9}}

- &dp-head
  id: sglang-dp-head-without-dp-attention
  cause: feature-conflict
  message: --enable-dp-lm-head needs --enable-dp-attention
  explanation: SGLang prints `Please enable dp attention when setting enable_dp_lm_head`.
  source: https://github.com/sgl-project/sglang/blob/v0.5.9/python/sglang/srt/server_args.py
  about: --enable-dp-lm-head
  when:
    engine: sglang
    package.sglang: '>=0.4.6.post4,<0.5.22'
    flag.--enable-dp-lm-head: true
    flag.--enable-dp-attention: null
    flag.--dp-size: '>1'
  fixes:
  - {kind: safe, text: leave out --enable-dp-lm-head, drop: [--enable-dp-lm-head]}
  fails:
    command: python -m sglang.launch_server --model-path {model} --dp 2 --enable-dp-lm-head
    machine: {packages: {sglang: 0.5.9}}
  passes:
    command: python -m sglang.launch_server --model-path {model} --enable-dp-lm-head
    machine: {packages: {sglang: 0.5.9}}

- <<: *dp-head
  id: sglang-dp-head-on-one-replica
  explanation: From 0.5.3 SGLang ignores the flag where there is only one replica.
  when:
    engine: sglang
    package.sglang: '>=0.4.6.post4,<0.5.3'
    flag.--enable-dp-lm-head: true
    flag.--enable-dp-attention: null
    flag.--dp-size: [null, 1]
  fails:
    command: python -m sglang.launch_server --model-path {model} --enable-dp-lm-head
    machine: {packages: {sglang: 0.5.2}}

- id: sglang-overlap-without-all-to-all
  cause: feature-conflict
  message: Two-batch overlap needs an all-to-all backend for the experts
  explanation: SGLang prints `When enabling two batch overlap, moe_a2a_backend cannot be 'none'`.
  source: https://github.com/sgl-project/sglang/blob/v0.5.9/python/sglang/srt/server_args.py
  about: --enable-two-batch-overlap
  when:
    engine: sglang
    package.sglang: '>=0.5.7,<0.5.15'
    flag.--enable-two-batch-overlap: true
    flag.--moe-a2a-backend: [null, none]
  fixes:
  - kind: tradeoff
    text: leave out --enable-two-batch-overlap (a little less throughput)
    drop: [--enable-two-batch-overlap]
  fails:
    command: python -m sglang.launch_server --model-path {model} --enable-two-batch-overlap
    machine: {packages: {sglang: 0.5.9}}
  passes:
    command: python -m sglang.launch_server --model-path {model}
    machine: {packages: {sglang: 0.5.9}}

- id: sglang-priority-policy
  cause: feature-conflict
  message: Priority scheduling works only with the fcfs and lof policies
  explanation: SGLang prints `To use priority scheduling, schedule_policy must be 'fcfs' or 'lof'`.
  source: https://github.com/sgl-project/sglang/blob/v0.5.9/python/sglang/srt/server_args.py
  about: --enable-priority-scheduling
  when:
    engine: sglang
    package.sglang: '>=0.5.3rc2,<1'
    flag.--enable-priority-scheduling: true
    flag.--schedule-policy: [lpm, random, dfs-weight]
  fixes:
  - kind: tradeoff
    text: --schedule-policy fcfs (requests are no longer ordered by their prefix)
    set: {--schedule-policy: fcfs}
  fails:
    command: python -m sglang.launch_server --model-path {model} --enable-priority-scheduling --schedule-policy lpm
    machine: {packages: {sglang: 0.5.9}}
  passes:
    command: python -m sglang.launch_server --model-path {model} --enable-priority-scheduling
    machine: {packages: {sglang: 0.5.9}}

- id: sglang-two-batch-tokenizers
  cause: feature-conflict
  message: The two ways to batch tokenisation exclude each other
  explanation: SGLang prints `Cannot enable both --enable-tokenizer-batch-encode and --enable-dynamic-batch-tokenizer`.
  source: https://github.com/sgl-project/sglang/blob/v0.5.9/python/sglang/srt/server_args.py
  about: --enable-tokenizer-batch-encode
  when:
    engine: sglang
    package.sglang: '>=0.5.3rc0'
    flag.--enable-tokenizer-batch-encode: true
    flag.--enable-dynamic-batch-tokenizer: true
  fixes:
  - {kind: safe, text: leave out --enable-tokenizer-batch-encode, drop: [--enable-tokenizer-batch-encode]}
  fails:
    command: python -m sglang.launch_server --model-path {model} --enable-tokenizer-batch-encode --enable-dynamic-batch-tokenizer
    machine: {packages: {sglang: 0.5.9}}
  passes:
    command: python -m sglang.launch_server --model-path {model} --enable-dynamic-batch-tokenizer
    machine: {packages: {sglang: 0.5.9}}

- id: sglang-data-parallel-across-nodes
  cause: feature-conflict
  message: Data parallelism cannot span nodes without --enable-dp-attention
  explanation: SGLang prints `multi-node data parallel is not supported unless dp attention`.
  source: https://github.com/sgl-project/sglang/blob/v0.5.9/python/sglang/srt/server_args.py
  when: {engine: sglang, package.sglang: '>=0.4.1.post7,<0.5.22', dp: '>1', nodes: '>1'}
  fixes:
  - {kind: manual, text: 'start one server on each node, and put a router before them'}
  fails:
    command: python -m sglang.launch_server --model-path {model} --dp 2 --tp 2 --nnodes 2
    machine: {packages: {sglang: 0.5.9}}
  passes:
    command: python -m sglang.launch_server --model-path {model} --tp 2 --nnodes 2
    machine: {packages: {sglang: 0.5.9}}

- id: sglang-awq-experts-from-vllm-0-8
  cause: package-version
  message: This release cannot load AWQ experts with the layers that it borrows from this vLLM
  explanation: With vLLM 0.8.4 it prints that the tensor model parallel group is not initialized, and
    with 0.8.5 that FusedMoE has no attribute hidden_size.
  source: https://github.com/sgl-project/sglang/issues/6000
  when:
    engine: sglang
    package.sglang: '>=0.4.6,<0.4.6.post3'
    package.vllm: '>=0.8.4,<0.9'
    model_type: qwen3_moe
    quant_method: awq
    quantization: [null, awq_marlin]
    capability: '>=80'
  fixes:
  - {kind: manual, text: 'use a later SGLang, or pip install --no-deps vllm==0.7.2'}
  fails:
    command: python -m sglang.launch_server --model-path {model}
    machine: {packages: {sglang: 0.4.6.post2, vllm: 0.8.4}}
    model: &awq_experts
      zoo: Qwen/Qwen3-30B-A3B
      resize: {num_hidden_layers: 2, quantization_config: {quant_method: awq, bits: 4, group_size: 128}}
  passes:
    command: python -m sglang.launch_server --model-path {model}
    machine: {packages: {sglang: 0.4.6.post2, vllm: 0.7.2}}
    model: *awq_experts
