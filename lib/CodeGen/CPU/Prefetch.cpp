//===- Prefetch.cpp - Misses that overlap with arithmetic -----------------===//

#include "Prefetch.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::cpu;

static Value advance(Stage &stage, Value pointer, const Expr &bytes) {
  return stage.getPointer(pointer, stage.getBuilder().getI8Type(), bytes);
}

void cpu::prefetch(Stage &stage, Value pointer, const Expr &offsetBytes) {
  stage.create<LLVM::Prefetch>(advance(stage, pointer, offsetBytes), /*rw=*/0,
                               /*hint=*/2, /*cache=*/1);
}

void cpu::prefetch(Stage &stage, const codegen::Footprint &footprint,
                   Lanes lanes, int64_t count) {
  for (const codegen::BufferAccess &access : footprint.getAccesses()) {
    Expr first = access.offset - lanes.getIndex();
    if (first.hasLookup() || first.dependsOn(lanes.dim))
      continue;
    int64_t size =
        vtensor::getElementBytes(getElementTypeOrSelf(access.buffer));
    for (int64_t bytes = 0; bytes < count * size; bytes += kCacheLineBytes)
      prefetch(stage, stage.getBuffer(access.buffer), first * size + bytes);
  }
}

Trickle Trickle::get(Stage &stage, Value first, int64_t bytes, const Expr &pass,
                     int64_t numPasses, int64_t numSteps) {
  int64_t stepBytes = llvm::divideCeilSigned(bytes, numPasses * numSteps);
  return {advance(stage, first, pass * numSteps * stepBytes), stepBytes};
}

Trickle Trickle::getNextColumn(Stage &stage) const {
  return {advance(stage, first, kCacheLineBytes), stepBytes, isStrided};
}

void Trickle::emitStep(Stage &stage, const Expr &step) const {
  if (isStrided) {
    stage.create<LLVM::Prefetch>(advance(stage, first, step * stepBytes),
                                 /*rw=*/0, /*hint=*/isNear ? 3 : 2,
                                 /*cache=*/1);
    return;
  }
  for (int64_t bytes = 0; bytes < stepBytes; bytes += kCacheLineBytes)
    prefetch(stage, first, step * stepBytes + bytes);
}

Expr Sweep::getDistance(const Expr &row, const Expr &byte) const {
  constexpr int64_t kWindowBytes = 32 << 10, kStreams = 4;
  int64_t rows = std::max<int64_t>(
      llvm::bit_floor<uint64_t>(std::min(kWindowBytes / rowBytes, blockRows)),
      std::max(tileRows, kStreams));
  int64_t lines = rowBytes / kCacheLineBytes;
  Expr inside = row.mod(rows);
  Expr turn =
      (inside.floorDiv(tileRows) * lines + byte.floorDiv(kCacheLineBytes)) *
          tileRows +
      inside.mod(tileRows);
  Expr line =
      turn.mod(kStreams) * (rows * lines / kStreams) + turn.floorDiv(kStreams);
  return line * kCacheLineBytes + (rows - inside) * rowBytes - byte;
}
