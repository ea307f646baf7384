"""The work of a call, apart from any transport."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from neuroserve_server.analysis import analyze
from neuroserve_server.classify.classical import Opinion, classify_slices
from neuroserve_server.classify.records import Assessments, Record, assess, is_table
from neuroserve_server.errors import InputError
from neuroserve_server.filling.job import Filled, FillOptions
from neuroserve_server.findings import Findings
from neuroserve_server.formats.arrays import ArrayLayout
from neuroserve_server.formats.decoders import DecoderPool
from neuroserve_server.formats.dicom import Choices, Provenance, Report
from neuroserve_server.formats.drawing import palette_png
from neuroserve_server.formats.reading import Input, read_study
from neuroserve_server.formats.writing import Output, OutputKind, report_output, write_outputs
from neuroserve_server.imaging.study import Sequence, Study
from neuroserve_server.limits import Limits
from neuroserve_server.methods import Method, Seed, check_request, redrawn
from neuroserve_server.models.bundle import AnyBundle, Bundle, ClassicalBundle, RecordsBundle
from neuroserve_server.models.reader import SliceReader
from neuroserve_server.time_course import follow
from neuroserve_server.trace import Stage, Trace


@dataclass(frozen=True)
class Options:
    model: str = ""
    thorough: bool = False
    method: str = ""
    outputs: tuple[OutputKind, ...] = ()
    series: Choices = ()
    predecessor: Report | None = None
    seeds: tuple[Seed, ...] = ()

    @property
    def provenance(self) -> Provenance:
        return Provenance((self.method, self.thorough, *self.seeds), self.predecessor)


class Engine:
    def __init__(self, bundles: dict[str, AnyBundle], limits: Limits, threads: int) -> None:
        self.bundles = bundles
        self.limits = limits
        self._threads = threads
        self._decoders = DecoderPool(threads)
        self._pool = ThreadPoolExecutor(threads, "slices")

    def classify(
        self, inputs: list[Input], records: list[Record], options: Options, trace: Trace
    ) -> Findings | Opinion | Assessments:
        """Without a name, the first model that reads this kind of case answers."""
        bundle = self._named(options, of_records=bool(records) or is_table(inputs))
        if isinstance(bundle, RecordsBundle):
            return assess(inputs, records, bundle, trace)
        if records:
            raise InputError("This model reads images. Send the records to a model of records.")
        study, reader = self._open(inputs, bundle, options, trace)
        if isinstance(bundle, Bundle):
            return analyze(study, bundle, reader)
        return classify_slices(study, bundle, reader)

    def segment(self, inputs: list[Input], options: Options, trace: Trace) -> Findings:
        bundle, wants_memberships = self._bundle(options), OutputKind.MEMBERSHIPS in options.outputs
        method = check_request(options.method, options.seeds, wants_memberships, bundle)
        study, reader = self._open(inputs, bundle, options, trace, method is Method.GRAPH_CUT)
        if study.over_time:
            return follow(study, bundle, reader)
        findings = analyze(study, bundle, reader)
        return redrawn(findings, method, options.seeds, wants_memberships, trace)

    def impute(self, inputs: list[Input], options: FillOptions, trace: Trace) -> Filled:
        trace.begin(Stage.DECODE)
        from neuroserve_server.filling.cases import fill  # noqa: PLC0415

        return fill(inputs, options, self.limits, self._decoders, trace)

    def report_not_analyzed(self, inputs: list[Input], reason: str, options: Options) -> Output:
        from neuroserve_server.formats.dicom.results import report_not_analyzed  # noqa: PLC0415

        files, bundle = [item.content for item in inputs], self._bundle(options)
        return report_output(
            report_not_analyzed(files, reason, options.predecessor, bundle, self.limits)
        )

    def _open(
        self,
        inputs: list[Input],
        bundle: Bundle | ClassicalBundle,
        options: Options,
        trace: Trace,
        over_time: bool = False,
    ) -> tuple[Study, SliceReader]:
        trace.begin(Stage.DECODE)
        study = read_study(inputs, self.limits, self._decoders, options.series, over_time=over_time)
        idle = self._threads if trace.is_alone else 1
        return study, SliceReader(bundle.network, options.thorough, self._pool, trace, idle)

    def _bundle(self, options: Options) -> Bundle:
        bundle = self._named(options, of_records=False)
        if not isinstance(bundle, Bundle):
            raise InputError("This model only classifies. Use Classify, or name another model.")
        return bundle

    def _named(self, options: Options, *, of_records: bool) -> AnyBundle:
        names = sorted(
            self.bundles, key=lambda n: isinstance(self.bundles[n], RecordsBundle) != of_records
        )
        bundle = self.bundles.get(options.model or names[0])
        if bundle is None:
            raise InputError(f"There is no such model. Use one of: {', '.join(self.bundles)}.")
        return bundle

    def warm_up(self) -> None:
        """Take a picture and a study through each model, so that no caller pays for first use."""
        self._decoders.start_spares()
        noise = np.random.default_rng(0).integers(0, 6, (20, 64, 64), np.uint8)
        layout = ArrayLayout(noise.shape, "uint8", (7.0, 3.0, 3.0))
        study = [Input(noise.tobytes(), name, layout) for name in (Sequence.T1C, Sequence.FLAIR)]
        for model in (name for name, one in self.bundles.items() if isinstance(one, Bundle)):
            for inputs in ([Input(palette_png(noise[0]))], study):
                trace = Trace()
                trace.is_alone = True
                findings = self.segment(inputs, Options(model, thorough=len(inputs) == 1), trace)
                list(write_outputs(findings, (OutputKind.MASK, OutputKind.REPORT)))
        self.impute([Input(b"a,b\n1,2\n,3\n")], FillOptions(), Trace())

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._decoders.close()
