//===- Origins.cpp - One code for kernels at different offsets ------------===//

#include "Origins.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::cpu;
using namespace vtc::vtensor;

/// Has `op` use row 0 of `buffer`, if it uses one row. Returns that row's
/// offset.
template <typename MapOp>
static int64_t moveToOrigin(MapOp op, Value buffer) {
  BoundMap bound = op.getBoundMap();
  std::optional<ArrayRef<Expr>> coords = bound.map.getSingleCoords();
  if (!coords || coords->empty() ||
      !llvm::equal(bound.sources, ArrayRef(buffer)))
    return 0;
  int64_t row = coords->front().asConstant().value_or(0);
  int64_t rows = getShape(buffer).front();
  if (row <= 0 || row >= rows)
    return 0;
  Piece piece = bound.map.getPieces().front();
  piece.coords.front() = 0;
  op.setMap(IndexMap(bound.map.getDomain(), piece));
  return row * (getSizeBytes(buffer.getType()) / rows);
}

std::optional<AtOrigins> AtOrigins::get(KernelOp kernel) {
  if (isSymbolic(kernel))
    return std::nullopt;
  AtOrigins result = {cast<KernelOp>(OpBuilder(kernel).clone(*kernel))};
  for (Value buffer : result.copy->getBody()->getArguments()) {
    Operation *user = buffer.hasOneUse() ? *buffer.user_begin() : nullptr;
    auto view = dyn_cast_if_present<ViewOp>(user);
    auto store = dyn_cast_if_present<StoreOp>(user);
    result.offsetBytes.push_back(view    ? moveToOrigin(view, buffer)
                                 : store ? moveToOrigin(store, buffer)
                                         : 0);
  }
  if (llvm::all_of(result.offsetBytes,
                   [](int64_t bytes) { return bytes == 0; }))
    return std::nullopt;
  return result;
}

void AtOrigins::addCalls(KernelBuilder &kernel, KernelOp code) const {
  kernel.allocateSharedScratch(code.getScratchBytes());
  size_t numSymbols = Symbols::of(code).list.size();
  for (StageAttr callee : code.getStages()->getAsRange<StageAttr>())
    kernel.addStage(callee.getGridSizes(), [&](Stage &stage,
                                               ArrayRef<Expr> task) {
      SmallVector<Value> buffers;
      for (auto [buffer, offset] : llvm::zip_equal(
               stage.getKernel().getBody()->getArguments(), offsetBytes))
        buffers.push_back(stage.getPointer(
            stage.getBuffer(buffer), stage.getBuilder().getI8Type(), offset));
      auto symbols =
          llvm::map_to_vector(llvm::seq<unsigned>(numSymbols), Expr::symbol);
      Value arguments =
          stage.makeArguments(buffers, stage.getScratch(), symbols);
      stage.call(callee, arguments, task[0],
                 stage.allocateThreadScratch(callee.getSharedBytes()));
    });
}
