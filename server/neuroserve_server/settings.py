"""The server's settings: command line first, then NEUROSERVE_* variables."""

import os
from pathlib import Path

from pydantic import Field, FilePath
from pydantic_settings import BaseSettings, CliImplicitFlag, SettingsConfigDict

from neuroserve_server.limits import Limits
from neuroserve_server.models.bundle import SHIPPED


def _usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
    threads: int = Field(_usable_cpus(), ge=1, description="cores to compute on")
    limits: Limits = Limits()
    private_socket: Path | None = Field(
        None, description="serve one parent process on this Unix socket, until stdin closes"
    )
