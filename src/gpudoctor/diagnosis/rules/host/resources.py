"""What the server needs of the operating system: shared memory, its port, and disk space."""

from collections.abc import Iterator

from gpudoctor.base.units import GIB, gib
from gpudoctor.command.edits import SetOption, set_flag
from gpudoctor.diagnosis.findings import Finding, Fix, finding, manual, safe, tradeoff
from gpudoctor.diagnosis.rule import SGLANG, Example, rule
from gpudoctor.diagnosis.rules.host.examples import TP2, on
from gpudoctor.diagnosis.rules.host.needs import need_gpu_launch, ranks
from gpudoctor.diagnosis.scene import NotApplicable, Scene, need

_AMPLE_SHM_MIB = 1024
_NCCL_MIB_PER_RANK = 32  # two ranks are known to overflow a container's default of 64
_VLLM_RING_MIB = 240
_ANY_ADDRESS = (None, "", "0.0.0.0", "::", "127.0.0.1", "localhost")
_ON_HUB = {"zoo": "Qwen/Qwen2.5-1.5B-Instruct", "downloaded": False}
_HOST_CACHE = f"{SGLANG} --enable-hierarchical-cache --hicache-size 40"


@rule(
    "shm-size",
    "shm-too-small",
    fails=on("L40S:2", TP2, shm_mib=64),
    passes=on("L40S:2", TP2, shm_mib=8192),
)
def shm_size(scene: Scene) -> Iterator[Finding]:
    """Workers on several GPUs need more than a container's default 64 MiB of /dev/shm.

    NCCL passes data through it between cards without NVLink, and says `Error while creating shared
    memory segment`. From 0.27 vLLM checks that its own 240 MiB ring fits, on any cards.
    """
    launch = need_gpu_launch(scene)
    if launch.engine == "core" or ranks(scene) == 1 or launch.tp * launch.pp == 1:
        raise NotApplicable
    size = need(scene.view.shm_mib, "the size of /dev/shm")
    free = size - (scene.machine.shm_used_mib if scene.sandbox.shm_mib is None else 0)
    if free >= _AMPLE_SHM_MIB:
        return
    links = {device.gpu.link_group for device in scene.view.devices or ()}
    linked = len(links) == 1 and None not in links
    direct = linked or scene.view.env.get("NCCL_SHM_DISABLE") == "1"
    checks = launch.engine == "vllm" and launch.release and launch.release.within(">=0.27")
    fails = (
        free <= _VLLM_RING_MIB
        if checks
        else not direct and free <= _NCCL_MIB_PER_RANK * ranks(scene)
    )
    yield finding(
        "error" if fails else "warning",
        f"/dev/shm has {free:.0f} MiB, {'too little' if fails else 'little'} "
        f"for {ranks(scene)} workers",
        _more_shm(scene),
        about="--shm-size",
    )


def _more_shm(scene: Scene) -> Fix:
    runner, container = scene.sandbox.runner, scene.machine.container
    if runner in ("docker", "podman", "compose") and scene.sandbox.shm_mib is not None:
        text = "shm_size: 8g" if runner == "compose" else "--shm-size 8g"
        return safe(text, SetOption("--shm-size", "8g"))
    if "kubernetes" in (runner, container):
        return manual("mount `emptyDir: {medium: Memory, sizeLimit: 8Gi}` at /dev/shm")
    if scene.machine.contained:
        return manual("start this container with `--shm-size 8g` or `--ipc host`")
    return manual("free /dev/shm, or `sudo mount -o remount,size=8G /dev/shm`")


@rule("port-free", "port-in-use", fails=on(ports_in_use=[8000]), passes=on(ports_in_use=[8001]))
def port_free(scene: Scene) -> Iterator[Finding]:
    """Nothing else may be listening on the server's port.

    The server stops with `address already in use`. Two servers of vLLM 0.7.3 to 0.24 can both
    bind one port, and then each gets a share of the other's requests.
    """
    launch, sandbox = scene.need_launch(), scene.sandbox
    flag = launch.flags.get("port", "--port")
    elsewhere = not sandbox.host_network or (sandbox.gpus is not None and sandbox.gpus.scheduled)
    if elsewhere or launch.headless or launch.given.get("--uds") or flag in launch.unknown:
        raise NotApplicable
    taken = need(scene.machine.ports_in_use, "the ports in use")
    if launch.port not in taken:
        return
    free = next(port for port in range(launch.port + 1, 1 << 17) if port not in taken)
    certain = launch.host in _ANY_ADDRESS  # otherwise the other may be on another address
    yield finding(
        "error" if certain else "warning",
        f"port {launch.port} is in use",
        tradeoff(f"{flag} {free} (clients must use the new port)", set_flag(flag, free)),
        manual(f"or stop what `ss -ltnp 'sport = :{launch.port}'` shows"),
        about=flag,
    )


@rule(
    "disk-space",
    "disk-full",
    fails=Example(machine={"disk_free_gib": 1}, model=_ON_HUB),
    passes=Example(machine={"disk_free_gib": 100}, model=_ON_HUB),
)
def disk_space(scene: Scene) -> Iterator[Finding]:
    """What is not downloaded yet must fit on the disk of the model cache.

    Otherwise the download ends with `No space left on device`, after it has filled the disk.
    """
    launch = scene.need_launch()
    served = [model for model in (scene.model, scene.draft) if model]
    wanted = sum(model.download_bytes for model in served)
    if not wanted or launch.load_format == "dummy" or scene.sandbox.runner == "kubernetes":
        raise NotApplicable
    free = need(scene.machine.disk_free_gib, "the free disk space") * GIB
    if wanted <= free:
        return
    moved = _cache_is_moved(scene)
    yield finding(
        "warning" if moved else "error",
        f"the download takes {gib(wanted)}, and the disk has {gib(free)} free",
        manual("free some space, or put HF_HOME on a larger disk"),
        evidence=["the command keeps its cache elsewhere, perhaps on another disk"] * moved,
    )


def _cache_is_moved(scene: Scene) -> bool:
    sandbox = scene.sandbox
    if scene.need_launch().given.get("--download-dir") or {"HF_HOME", "HF_HUB_CACHE"} & {
        *sandbox.env
    }:
        return True
    mounts = [mount for mount in sandbox.mounts if ".cache" in mount.target]
    return any(mount.source and ".cache" not in mount.source for mount in mounts)


@rule(
    "host-cache-reserve",
    "host-ram",
    fails=on(command=_HOST_CACHE, ram_gib=46, packages={"sglang": "0.5.9"}),
    passes=on(command=_HOST_CACHE, ram_gib=128, packages={"sglang": "0.5.9"}),
)
def host_cache_reserve(scene: Scene) -> Iterator[Finding]:
    """SGLang's cache in host memory must leave 10 GiB of it free.

    It checks that itself, and stops with `Not enough host memory available`.
    """
    given = scene.need_launch("sglang").given
    size = given.get("--hicache-size")
    if not (given.get("--enable-hierarchical-cache") and isinstance(size, int | float)):
        raise NotApplicable
    ram = need(scene.machine.ram_gib, "the host's memory")
    # One that does not fit at all is for the rule host-memory.
    if scene.need_release().within(">=0.4.6,<0.5.10") and ram - 10 < size * 1e9 / GIB <= ram:
        yield finding(
            "error",
            f"a host cache of {size} GB leaves less than 10 GiB of the host's {ram:g} GiB",
            manual("lower --hicache-size"),
            about="--hicache-size",
        )
