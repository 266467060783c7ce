# What certain releases cannot do for the newer model families.

- id: gemma4-head-size-by-layer
  cause: package-version
  message: This vLLM reads one head size for all of Gemma 4, which transformers 5.15 keeps by layer
  explanation: It prints `AmbiguousGlobalPerLayerAttributeError` for `head_dim`. The 0.27.1 images ship this pair.
  source: https://github.com/vllm-project/vllm/issues/51744
  when:
    engine: vllm
    model_type: &gemma4 [gemma4, gemma4_text, gemma4_unified]
    package.vllm: ">=0.19,<0.28"
    package.transformers: ">=5.15"
  fixes:
    - {kind: manual, text: "`pip install 'transformers<5.15'`, or use vLLM 0.28 or later"}
  fails: {model: &e4b {zoo: google/gemma-4-E4B-it}, machine: {packages: {vllm: 0.27.1, transformers: 5.15.0}}}
  passes: {model: *e4b, machine: {packages: {vllm: 0.27.1, transformers: 5.14.1}}}

- id: gemma4-on-turing
  cause: attention-backend
  message: Triton attention over Gemma 4's 512-wide heads needs more shared memory than Turing has
  explanation: "It prints `out of resource: shared memory, Required: 98304, Hardware limit: 65536`."
  source: https://github.com/vllm-project/vllm/issues/57712
  when:
    engine: vllm
    model_type: *gemma4
    capability: 75
    attention_backend: [null, TRITON_ATTN]
    package.vllm: ">=0.19"
  fixes:
    - {kind: manual, text: run this model on Ampere or later}
  fails: {model: *e4b, gpus: T4}
  passes: {model: *e4b, gpus: L4}

- &gemma4-backend
  id: sglang-gemma4-backend
  cause: attention-backend
  message: SGLang does not run Gemma 4 with this attention backend
  explanation: It prints `Gemma4 only supports` and the backends, of which `triton` runs on every GPU.
  source: https://github.com/sgl-project/sglang/blob/v0.5.13/python/sglang/srt/server_args.py
  about: --attention-backend
  when:
    engine: sglang
    flag.--attention-backend: [flashinfer, torch_native, flex_attention]
    flag.--prefill-attention-backend: null
    model_type: *gemma4
    package.sglang: ">=0.5.13"
  fixes:
    - {kind: safe, text: --attention-backend triton, set: {--attention-backend: triton}}
  fails:
    command: sglang serve --model-path {model} --attention-backend flashinfer
    model: *e4b
    machine: &sglang {packages: {sglang: 0.5.20}}
  passes: {command: "sglang serve --model-path {model}", model: *e4b, machine: *sglang}

- <<: *gemma4-backend
  id: sglang-gemma4-fa3
  message: Before 1.0, SGLang does not run Gemma 4 with FlashAttention 3
  when:
    engine: sglang
    flag.--attention-backend: fa3
    flag.--prefill-attention-backend: null
    model_type: *gemma4
    package.sglang: ">=0.5.13,<1"
  fails: {command: &fa3 "sglang serve --model-path {model} --attention-backend fa3", model: *e4b, machine: *sglang}
  passes: {command: *fa3, model: *e4b, machine: {packages: {sglang: 1.0.1}}}

- id: modelopt-quantised-head
  cause: quantization-unsupported
  message: This release builds lm_head unquantised, and the ModelOpt checkpoint has it quantised
  explanation: It prints `There is no module or parameter named 'lm_head.input_scale'`.
  source: https://github.com/vllm-project/vllm/issues/45102
  when: {engine: vllm, package.vllm: "<0.23", quant_method: modelopt, tensor.lm_head.weight_scale: true}
  fixes:
    - {kind: manual, text: use vLLM 0.23 or later}
  fails: {model: &mixed {zoo: nvidia/Qwen3.6-27B-NVFP4}, machine: {packages: {vllm: 0.22.1}}}
  passes: {model: *mixed, machine: {packages: {vllm: 0.23.0}}}

- id: state-rounding-gpu
  cause: feature-conflict
  message: The Triton state kernel rounds stochastically only on data-centre Blackwell
  explanation: It uses the `cvt.rs` instruction. vLLM says so, or ptxas refuses the kernel.
  source: https://github.com/NVIDIA-NeMo/Nemotron/issues/289
  about: --enable-mamba-cache-stochastic-rounding
  when:
    engine: vllm
    flag.--enable-mamba-cache-stochastic-rounding: true
    flag.--mamba-backend: [null, triton, TRITON]
    vendor: nvidia
    capability: ["<100", ">=110"]
    package.vllm: ">=0.20"
  fixes:
    - &no-rounding
      kind: tradeoff
      text: leave out stochastic rounding (a float16 state drifts more over long answers)
      drop: [--enable-mamba-cache-stochastic-rounding]
    - {kind: manual, text: "use FlashInfer's state kernel, with `--mamba-backend flashinfer`"}
  fails:
    command: &rounding vllm serve {model} --enable-mamba-cache-stochastic-rounding --mamba-ssm-cache-dtype float16
    model: &nemotron {zoo: nvidia/NVIDIA-Nemotron-Nano-9B-v2}
  passes: {command: *rounding, model: *nemotron, gpus: B200}

- id: state-rounding-dtype
  cause: feature-conflict
  message: Stochastic rounding is only for a recurrent state that is kept in float16
  explanation: vLLM prints `Stochastic rounding for Mamba cache requires the SSM cache to be float16`.
  source: https://github.com/vllm-project/vllm/blob/v0.35.0/vllm/config/vllm.py
  about: --enable-mamba-cache-stochastic-rounding
  when:
    engine: vllm
    flag.--enable-mamba-cache-stochastic-rounding: true
    flag.--mamba-ssm-cache-dtype: [null, auto, float32, bfloat16]
    config.mamba_ssm_cache_dtype: [null, float32]
    package.vllm: ">=0.20"
  fixes: [*no-rounding]
  fails: {command: "vllm serve {model} --enable-mamba-cache-stochastic-rounding", model: *nemotron, gpus: B200}
  passes: {command: *rounding, model: *nemotron, gpus: B200}

- id: mega-moe-gpu
  cause: quantization-unsupported
  message: DeepGEMM's fused kernel for experts runs only on data-centre Blackwell in this release
  explanation: It prints `DeepGEMM MegaMoE requires SM100 GPUs`.
  source: https://github.com/vllm-project/recipes/pull/760
  about: --moe-backend
  when:
    engine: vllm
    flag.--moe-backend: deep_gemm_mega_moe
    model_type: deepseek_v4
    capability: ["<100", ">=110"]
    package.vllm: ">=0.20,<0.32"
  fixes:
    - &any-moe {kind: safe, text: "leave out --moe-backend, so that the engine picks one", drop: [--moe-backend]}
  fails:
    command: &mega vllm serve {model} --moe-backend deep_gemm_mega_moe -tp 2 --enable-expert-parallel
    model: &v4 {config: {model_type: deepseek_v4, expert_dtype: fp4}}
    machine: &vllm-28 {packages: {vllm: 0.28.0}}
    gpus: H200:2
  passes: &mega-passes {command: *mega, model: *v4, machine: *vllm-28, gpus: "B200:2"}

- id: mega-moe-without-expert-parallel
  cause: feature-conflict
  message: DeepGEMM's fused kernel for experts needs --enable-expert-parallel
  explanation: It prints `DeepSeek V4 MegaMoE currently requires expert parallel`.
  source: https://github.com/vllm-project/vllm/blob/v0.35.0/vllm/models/deepseek_v4/nvidia/model.py
  about: --moe-backend
  when:
    engine: vllm
    flag.--moe-backend: deep_gemm_mega_moe
    expert_parallel: false
    model_type: deepseek_v4
    vendor: nvidia
    package.vllm: ">=0.20.1"
  fixes: [*any-moe]
  fails: {command: "vllm serve {model} --moe-backend deep_gemm_mega_moe -tp 2", model: *v4, gpus: "B200:2"}
  passes: *mega-passes

- id: deepseek-v4-on-sm120-in-0-27
  cause: package-version
  message: This release sends DeepSeek-V4 to DeepGEMM kernels that it lacks for sm_120 and sm_121
  explanation: It stops at an assertion in DeepGEMM's `layout.hpp`. The same launch works on 0.26.0.
  source: https://github.com/vllm-project/vllm/issues/51758
  when: {engine: vllm, package.vllm: [0.27.0, 0.27.1], model_type: deepseek_v4, capability: [120, 121]}
  fixes:
    - {kind: manual, text: use vLLM 0.26.0}
  fails: {model: *v4, gpus: RTX 5090, machine: {packages: {vllm: 0.27.1}}}
  passes: {model: *v4, gpus: RTX 5090, machine: {packages: {vllm: 0.26.0}}}

- id: rope-free-attention-on-sm120
  cause: attention-backend
  message: On this GPU the release has sparse latent attention only for heads with a rotary part
  explanation: GLM-5.3-Flash has none, and the one kernel for sm_120 and sm_121 expects 64 such dimensions.
  source: https://github.com/vllm-project/vllm/issues/53963
  when:
    engine: vllm
    config.text_config.qk_rope_head_dim: 0
    config.text_config.index_topk: "*"
    capability: [120, 121]
    package.vllm: "<0.34"
  fixes:
    - {kind: manual, text: "use vLLM 0.34 or later, or Hopper or data-centre Blackwell GPUs"}
  fails: {model: &glm53 {zoo: zai-org/GLM-5.3-Flash}, gpus: RTX 5090, machine: {packages: {vllm: 0.33.0}}}
  passes: {model: *glm53, gpus: RTX 5090}

- id: sglang-sparse-default-on-sm120
  cause: attention-backend
  message: For this model SGLang picks sparse attention kernels that exist only for data-centre Blackwell
  explanation: FlashInfer prints `Unsupported architecture` from `TllmGenFmhaRunner`.
  source: https://github.com/sgl-project/sglang/issues/40286
  when:
    engine: sglang
    model_type: [glm5_next, deepseek_v32]
    capability: [120, 121]
    flag.--dsa-prefill-backend: &trtllm [null, trtllm]
    flag.--dsa-decode-backend: *trtllm
    attention_backend: &dsa [null, dsa, nsa]
    package.sglang: ">=0.5.13,<=1.0.1"
  fixes:
    - &flagship {kind: manual, text: run this model on Hopper or data-centre Blackwell GPUs}
  fails: {command: &serve "sglang serve --model-path {model}", model: *glm53, gpus: RTX 5090, machine: *sglang}
  passes: {command: *serve, model: *glm53, machine: *sglang}

- id: sglang-glm5-default-on-sm120
  cause: attention-backend
  message: For GLM-5 this SGLang picks sparse attention kernels that exist only for data-centre Blackwell
  explanation: From 0.5.17 it picks FlashInfer's kernel for these GPUs instead.
  source: https://github.com/sgl-project/sglang/issues/29562
  when:
    engine: sglang
    model_type: glm_moe_dsa
    capability: [120, 121]
    flag.--dsa-prefill-backend: *trtllm
    flag.--dsa-decode-backend: *trtllm
    attention_backend: *dsa
    package.sglang: ">=0.5.13,<0.5.17"
  fixes:
    - {kind: manual, text: use SGLang 0.5.17 or later}
  fails:
    command: *serve
    model: &glm5 {config: {model_type: glm_moe_dsa}}
    gpus: RTX 5090
    machine: &sglang-16 {packages: {sglang: 0.5.16}}
  passes: {command: *serve, model: *glm5, gpus: RTX 5090, machine: *sglang}

- id: sglang-sparse-before-hopper
  cause: attention-backend
  message: This SGLang has no sparse attention kernel for GPUs before Hopper
  explanation: The indexer runs on DeepGEMM, which prints `Unsupported architecture`.
  source: https://github.com/kvcache-ai/ktransformers/issues/1978
  when:
    engine: sglang
    model_type: [deepseek_v32, deepseek_v4, glm_moe_dsa, glm5_next]
    capability: "<90"
    attention_backend: [null, dsa, nsa, dsv4]
    flag.--kt-weight-path: null
    package.sglang: ">=0.5.3,<1"
  fixes: [*flagship]
  fails: {command: *serve, model: *v4, gpus: A100-SXM4-80GB, machine: *sglang}
  passes: {command: *serve, model: *v4, machine: *sglang}

- id: sglang-tilelang-with-fp8-cache
  cause: kv-dtype-unsupported
  message: On NVIDIA the TileLang kernels for sparse attention read only a bfloat16 cache
  explanation: SGLang prints that they `only support an fp8_e4m3 KV cache on ROCm/HIP`.
  source: https://github.com/sgl-project/sglang/issues/40286
  about: --kv-cache-dtype
  when:
    engine: sglang
    flag.--dsa-decode-backend: tilelang
    kv_dtype: fp8_e4m3
    vendor: nvidia
    package.sglang: ">=0.5.17,<0.5.22"
  fixes:
    - {kind: tradeoff, text: --kv-cache-dtype bfloat16 (the cache holds half as many tokens), set: {--kv-cache-dtype: bfloat16}}
  fails:
    command: sglang serve --model-path {model} --dsa-decode-backend tilelang --kv-cache-dtype fp8_e4m3
    machine: *sglang
  passes: {command: "sglang serve --model-path {model} --dsa-decode-backend tilelang", machine: *sglang}

- id: sglang-fp4-experts-on-hopper
  cause: quantization-unsupported
  message: This SGLang runs DeepSeek-V4's FP4 experts in a Triton kernel that is for FP8
  explanation: The kernel asserts `Hidden size mismatch`. From 0.5.19 SGLang picks a kernel for FP4 itself.
  source: https://github.com/sgl-project/sglang/issues/33693
  about: --moe-runner-backend
  when:
    engine: sglang
    config.expert_dtype: fp4
    capability: 90
    flag.--moe-runner-backend: [null, auto]
    flag.--moe-a2a-backend: [null, none]
    flag.--kt-weight-path: null
    env.SGLANG_DSV4_FP4_DEQUANT: null
    package.sglang: ">=0.5.12,<0.5.19"
  fixes:
    - {kind: safe, text: --moe-runner-backend marlin, set: {--moe-runner-backend: marlin}}
  fails: {command: *serve, model: *v4, machine: *sglang-16}
  passes: {command: *serve, model: *v4, machine: *sglang}
