//===- Bands.cpp - A task that takes one band through several parts -------===//
//
// Each part gets entries from the usual schedules, as for a single thread. The
// task calls all their tasks in order, with the links in its own memory.
//
//===----------------------------------------------------------------------===//

#include "VTC/Dialect/VTensor/IR/Bands.h"
#include "Schedule.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::cpu;
using namespace vtc::vtensor;

static void emitBand(Stage &stage, const Bands &bands, const Expr &band) {
  int64_t sharedBytes = 0, ownBytes = 0;
  for (const Bands::Part &part : bands.parts) {
    KernelOp kernel = part.kernel;
    sharedBytes =
        std::max(sharedBytes, kernel.getScratchBytes().getConstantTerm());
    for (StageAttr each : kernel.getStages()->getAsRange<StageAttr>())
      ownBytes = std::max(ownBytes, each.getSharedBytes());
  }
  Value shared = stage.allocateThreadScratch(sharedBytes);
  Value own = stage.allocateThreadScratch(ownBytes);

  DenseMap<Value, Value> links;
  for (const Bands::Part &part : bands.parts) {
    KernelOp kernel = part.kernel;
    SmallVector<Value> pointers;
    for (Value argument : kernel.getBody()->getArguments()) {
      Value origin = part.origins.at(argument);
      Value &link = links[origin];
      if (!link)
        link =
            isa<BlockArgument>(origin)
                ? stage.getBuffer(origin)
                : stage.allocateThreadScratch(getSizeBytes(argument.getType()));
      pointers.push_back(link);
    }
    Value arguments = stage.makeArguments(pointers, shared, band);
    for (StageAttr each : kernel.getStages()->getAsRange<StageAttr>())
      stage.forEach(each.getGridSizes().front(),
                    [&](Expr task) { stage.call(each, arguments, task, own); });
  }
}

LogicalResult
cpu::emitBands(KernelBuilder &kernel,
               function_ref<LogicalResult(KernelOp, const Host &)> emitPart) {
  std::optional<Bands> bands = Bands::split(kernel.getKernel());
  if (!bands)
    return kernel.getKernel().emitOpError()
           << "'" << kernel.getKernel().getName()
           << "' cannot be cut into the bands that it asks for";
  for (const Bands::Part &part : bands->parts)
    if (failed(emitPart(part.kernel, kernel.getHost().withinTask())))
      return failure();
  kernel.addStage({Expr(bands->count)}, [&](Stage &stage, ArrayRef<Expr> task) {
    stage.describe(Twine(bands->count) + " bands of " +
                   Twine(bands->parts.size()) + " parts");
    emitBand(stage, *bands, task[0]);
  });
  return success();
}
