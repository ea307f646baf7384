"""The messages that differ with the kind of model."""

from dataclasses import asdict

from neuroserve.v1 import findings_pb2, records_pb2, service_pb2
from neuroserve_server.classify.classical import Opinion
from neuroserve_server.classify.records import RECORD_FORMATS, Assessments
from neuroserve_server.findings import Findings
from neuroserve_server.formats.reading import FORMATS
from neuroserve_server.methods import methods_of
from neuroserve_server.models.bundle import AnyBundle, Bundle, RecordsBundle
from neuroserve_server.rpc import converters
from neuroserve_server.trace import Trace


def classify_response(
    found: Findings | Opinion | Assessments, trace: Trace
) -> service_pb2.ClassifyResponse:
    answer = service_pb2.ClassifyResponse()
    if isinstance(found, Findings):
        answer.classification.CopyFrom(converters.classification(found))
    elif isinstance(found, Opinion):
        answer.classification.CopyFrom(_opinion(found))
    else:
        answer.classification.scope = found.scope
        answer.records.extend(records_pb2.Assessment(**vars(one)) for one in found.records)
    answer.info.CopyFrom(converters.call_info(found, trace))
    return answer


def _opinion(opinion: Opinion) -> findings_pb2.Classification:
    vote = findings_pb2.Vote(
        member=opinion.bundle.manifest.classifier,
        label=max(opinion.probabilities, key=opinion.probabilities.__getitem__),
        probabilities=opinion.probabilities,
    )
    return findings_pb2.Classification(
        label=opinion.label,
        probabilities=opinion.probabilities,
        votes=[vote],
        uncertain_reason=opinion.uncertain_reason,
        scope=opinion.scope,
        left_out=[findings_pb2.LeftOut(**asdict(item)) for item in opinion.left_out],
    )


def model(bundle: AnyBundle) -> service_pb2.Model:
    features = bundle.manifest.features if isinstance(bundle, RecordsBundle) else []
    return service_pb2.Model(
        name=bundle.manifest.name,
        version=bundle.version,
        labels=bundle.manifest.labels,
        inputs=RECORD_FORMATS if features else FORMATS,
        methods=methods_of(bundle) if isinstance(bundle, Bundle) else (),
        quality=[service_pb2.Score(**score.model_dump()) for score in bundle.manifest.quality],
        columns=[
            records_pb2.Column(name=feature.name, kind=feature.kind, categories=feature.shares)
            for feature in features
        ],
    )
