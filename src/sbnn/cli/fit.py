import time
from dataclasses import dataclass

from sbnn.cli import options
from sbnn.cli.describing import describe, print_description
from sbnn.cli.options import (
    Columns,
    Files,
    Json,
    Measurements,
    Modelling,
    ModelOut,
    Overwrite,
    Reading,
    option,
)
from sbnn.cli.output import print_json, tell
from sbnn.cli.replacing import is_model, protect
from sbnn.errors import InputError
from sbnn.files import discards_at_end

_SECONDS_UNTIL_GIVEN_UP = 30


@dataclass(frozen=True)
class Cluster(options.Group):
    coordinator: str | None = option("Host 0's address, to train on several hosts.", "ADDRESS:PORT")
    hosts: int = option("How many hosts take part.", default=1, min=1)
    host_index: int = option("This host's number, from 0.", default=0, min=0)

    def join(self) -> None:
        if (self.coordinator is None) != (self.hosts == 1) or self.host_index >= self.hosts:
            needs = "--coordinator, --hosts above 1, and a --host-index below --hosts"
            raise InputError(f"Several hosts need {needs}.")
        if self.coordinator:
            import jax

            # Left to itself, JAX would listen on every interface and ask cloud services for peers.
            jax.distributed.initialize(
                self.coordinator,
                self.hosts,
                self.host_index,
                cluster_detection_method="deactivate",
                coordinator_bind_address=self.coordinator,
                heartbeat_timeout_seconds=_SECONDS_UNTIL_GIVEN_UP,
            )


def command(
    data: Files,
    columns: Columns,
    output: ModelOut,
    measurements: Measurements,
    modelling: Modelling,
    reading: Reading,
    cluster: Cluster,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Fit a model to a table.

    Prints how each column was read, and the held-out scores. A long fit keeps checkpoints beside
    MODEL: if it is interrupted, the same command resumes it.
    """
    started = time.monotonic()
    protect(output, is_model, data, overwrite)
    from sbnn.reading.labelled import file_source

    roles = columns.roles(measurements, modelling)
    with discards_at_end(), file_source(data, roles, reading.file_options()) as source:
        model = modelling.estimator(source)
        model.set_params(verbose=True, checkpoint=f"{output}.checkpoint")
        cluster.join()
        model.fit(source, None).set_params(verbose=False).save(output)
    seconds = time.monotonic() - started
    if as_json:
        print_json(describe(model) | {"seconds": seconds})
    else:
        print_description(describe(model))
    tell(f"Saved {output} after {seconds:.1f} s.")
