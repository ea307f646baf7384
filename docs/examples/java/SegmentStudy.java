import com.google.protobuf.ByteString;
import io.grpc.ManagedChannel;
import io.grpc.ManagedChannelBuilder;
import io.grpc.stub.StreamObserver;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import neuroserve.v1.*;

/** Sends a folder of DICOM files, and saves the SEG and the SR. Arguments: HOST:PORT STUDY OUT. */
public class SegmentStudy {
  private static final int CHUNK_BYTES = 1 << 20;

  public static void main(String[] args) throws Exception {
    List<Path> files = Files.walk(Path.of(args[1])).filter(Files::isRegularFile).toList();
    ManagedChannel channel = ManagedChannelBuilder.forTarget(args[0]).usePlaintext().build();
    try {
      Answer answer = new Answer();
      var stub = NeuroserveServiceGrpc.newStub(channel).withDeadlineAfter(5, TimeUnit.MINUTES);
      send(files, stub.segmentVolume(answer));
      SegmentResponse summary = answer.ended.get();
      for (var output : answer.outputs.entrySet()) {
        Files.write(Path.of(args[2], output.getKey()), output.getValue().toByteArray());
      }
      System.out.println(summary.getClassification().getLabel());
      System.out.println(summary.getMeasurements().getVolumesMlMap());
    } finally {
      channel.shutdownNow();
    }
  }

  private static void send(List<Path> files, StreamObserver<SegmentVolumeRequest> stream)
      throws Exception {
    Options.Builder options = Options.newBuilder()
        .addOutputs(OutputKind.OUTPUT_KIND_DICOM_SEG)
        .addOutputs(OutputKind.OUTPUT_KIND_DICOM_SR);
    long size = files.stream().mapToLong(file -> file.toFile().length()).sum();
    Start.Builder start = Start.newBuilder().setSizeBytes(size).setOptions(options);
    stream.onNext(SegmentVolumeRequest.newBuilder().setStart(start).build());
    for (Path file : files) {
      try (InputStream bytes = Files.newInputStream(file)) {
        Input.Builder input = Input.newBuilder().setContent(chunk(bytes));
        stream.onNext(SegmentVolumeRequest.newBuilder().setInput(input).build());
        for (ByteString more = chunk(bytes); !more.isEmpty(); more = chunk(bytes)) {
          stream.onNext(SegmentVolumeRequest.newBuilder().setMore(more).build());
        }
      }
    }
    stream.onCompleted();
  }

  private static ByteString chunk(InputStream bytes) throws Exception {
    return ByteString.copyFrom(bytes.readNBytes(CHUNK_BYTES));
  }

  private static class Answer implements StreamObserver<SegmentVolumeResponse> {
    final Map<String, ByteString> outputs = new HashMap<>();
    final CompletableFuture<SegmentResponse> ended = new CompletableFuture<>();
    private String name;
    private SegmentResponse summary;

    @Override
    public void onNext(SegmentVolumeResponse part) {
      switch (part.getPartCase()) {
        case OUTPUT -> {
          name = part.getOutput().getName();
          outputs.put(name, part.getOutput().getContent());
        }
        case MORE -> outputs.merge(name, part.getMore(), ByteString::concat);
        case SUMMARY -> summary = part.getSummary();
        default -> {}
      }
    }

    @Override
    public void onError(Throwable error) {
      ended.completeExceptionally(error);
    }

    @Override
    public void onCompleted() {
      ended.complete(summary);
    }
  }
}
