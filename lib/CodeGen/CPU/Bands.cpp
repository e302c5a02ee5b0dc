//===- Bands.cpp - A task that takes one band through several parts -------===//
//
// Each part gets entries from the usual schedules, as for a single thread. The
// task calls all their tasks in order, with the links in its own memory.
//
//===----------------------------------------------------------------------===//

#include "VTC/Dialect/VTensor/IR/Bands.h"
#include "Schedule.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::cpu;
using namespace vtc::vtensor;

/// An array of `values`, each of eight bytes.
static Value makeTable(Stage &stage, ArrayRef<Value> values) {
  Value table = stage.allocateThreadScratch(8 * std::ssize(values));
  for (auto [index, value] : llvm::enumerate(values))
    stage.create<LLVM::StoreOp>(
        value, stage.getPointer(table, stage.getBuilder().getI64Type(),
                                int64_t(index)));
  return table;
}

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
  Value symbols = makeTable(stage, stage.emit(band));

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
    pointers.append({shared, stage.getState(), symbols});
    Value table = makeTable(stage, pointers);
    for (StageAttr each : kernel.getStages()->getAsRange<StageAttr>())
      stage.forEach(each.getGridSizes().front(), [&](Expr task) {
        stage
            .create<LLVM::CallOp>(TypeRange(), each.getEntry(),
                                  ValueRange{table, stage.emit(task), own})
            .setNoInline(true);
      });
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
