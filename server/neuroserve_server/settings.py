"""The server's settings: command line first, then NEUROSERVE_* variables."""

from pathlib import Path
from typing import Literal

from pydantic import ByteSize, Field, FilePath
from pydantic_settings import BaseSettings, CliImplicitFlag, SettingsConfigDict

from neuroserve_server.container import usable_cpus, usable_memory_bytes
from neuroserve_server.limits import Limits
from neuroserve_server.models.bundle import SHIPPED

# What the server needs besides the memory that calls reserve
_IDLE_BYTES = 350 * 2**20
_THREAD_BYTES = 150 * 2**20  # its decoder processes, and the small call that it works on
_LEAST_CALL_BYTES = 256 * 2**20


class Settings(BaseSettings):
    """Serve neuroserve's models over gRPC. Each option also reads NEUROSERVE_<OPTION>."""

    model_config = SettingsConfigDict(
        env_prefix="NEUROSERVE_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        cli_prog_name="neuroserve-server",
        cli_kebab_case=True,
        cli_avoid_json=True,
        cli_hide_none_type=True,
    )

    host: str = Field("127.0.0.1", description="the address to listen on")
    port: int = Field(50051, ge=0, le=65535, description="for gRPC; 0 takes a free one")
    metrics_port: int = Field(9090, ge=0, le=65535, description="for /metrics; 0 takes a free one")
    tls_cert: FilePath | None = Field(None, description="the certificate chain, as PEM")
    tls_key: FilePath | None = Field(None, description="its key, as PEM")
    client_ca: FilePath | None = Field(None, description="callers need a certificate from this CA")
    tokens: FilePath | None = Field(None, description="callers need a token from this file")
    behind_mesh: CliImplicitFlag[bool] = Field(
        False, description="a service mesh encrypts and authenticates all traffic to this server"
    )
    models: Path = Field(SHIPPED, description="a bundle, or a folder of bundles")
    threads: int = Field(usable_cpus(), ge=1, description="cores to compute on")
    memory: ByteSize = Field(
        ByteSize(usable_memory_bytes()), description="to stay within, such as 2GiB"
    )
    max_calls: int | None = Field(None, ge=2, description="unary calls in flight")
    stall_seconds: float = Field(30, gt=0, description="to wait for a caller that has stopped")
    max_connection_seconds: float = Field(
        60, ge=1, le=2e6, description="after which a caller is asked to connect anew"
    )
    drain_delay_seconds: float = Field(0, ge=0, description="to keep taking calls after SIGTERM")
    drain_seconds: float = Field(60, ge=0, description="that calls in flight then get to finish")
    log_level: Literal["info", "warning", "error"] = Field(
        "info", description="info logs each call"
    )
    limits: Limits = Limits()
    private_socket: Path | None = Field(
        None, description="serve one parent process on this Unix socket, until stdin closes"
    )

    @property
    def calls(self) -> int:
        return self.max_calls or max(64, 16 * self.threads)

    @property
    def call_memory_bytes(self) -> int:
        return max(self.memory - _IDLE_BYTES - _THREAD_BYTES * self.threads, _LEAST_CALL_BYTES)
