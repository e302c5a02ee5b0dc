//===- InlinedReductions.cpp - Reductions that each block repeats ---------===//

#include "InlinedReductions.h"

#include "VTC/CodeGen/Common/RowKernel.h"
#include "VTC/CodeGen/Common/ScalarCode.h"
#include "VTC/Dialect/VTensor/IR/SmallProduct.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::codegen;
using Values = IndexEmitter::Values;

namespace {
class InlinedReduction {
public:
  InlinedReduction(GPUEmitter &e, const vtensor::Reduction &reduction);

  void emit();

private:
  Lanes chooseLanes() const;
  Value reduceInWarp(int64_t row, Lanes lanes);

  GPUEmitter &e;
  linalg::GenericOp op;
  Accumulator accumulator;
  int64_t rows, length;
  /// The loops of `op`, over the row and the position in it.
  Coords loops;
};
} // namespace

InlinedReduction::InlinedReduction(GPUEmitter &e,
                                   const vtensor::Reduction &reduction)
    : e(e), op(reduction.op), accumulator(reduction), loops(op.getNumLoops()) {
  SmallVector<int64_t> extents = op.getStaticLoopRanges();
  auto flatten = [&](ArrayRef<unsigned> dims, const Expr &index) {
    SmallVector<int64_t> sizes =
        llvm::map_to_vector(dims, [&](unsigned dim) { return extents[dim]; });
    for (auto [dim, digit] : llvm::zip_equal(dims, delinearize(index, sizes)))
      loops[dim] = digit;
    return ShapedType::getNumElements(sizes);
  };
  rows = flatten(reduction.parallelDims, Expr::dim(0));
  length = flatten(reduction.reductionDims, Expr::dim(1));
}

Lanes InlinedReduction::chooseLanes() const {
  linalg::GenericOp generic = op;
  if (!isVectorizable(*generic.getBody()))
    return {};
  Footprint footprint(Domain(Coords{rows, length}));
  footprint.addInputs(op, loops);
  int64_t bytes = 2;
  for (const BufferAccess &access : footprint.getAccesses())
    bytes = std::max(bytes, vtensor::getElementBytes(access.buffer.getType()));
  return e.getLanes(std::gcd(
      length, footprint.getVectorWidth(1, e.getTarget().vectorBytes / bytes)));
}

/// Gives each lane the total of its warp's share of `row`.
Value InlinedReduction::reduceInWarp(int64_t row, Lanes lanes) {
  // Unrolled, the loads are in flight together.
  constexpr int64_t kMaxUnrolled = 8;
  auto combine = [&](Value lhs, Value rhs) {
    return accumulator.combine(e, lhs, rhs);
  };
  int64_t vectors = length / lanes.count;
  Values partial = foldNest(
      e, ceilDiv(vectors, e.getNumThreads()), accumulator.getNeutral(e, lanes),
      [&](ArrayRef<Expr> step, ValueRange before) {
        Expr vector = step.front() * e.getNumThreads() + e.getThread();
        Coords point =
            substitute(loops, {row, vector * lanes.count + lanes.getIndex()});
        Values term = e.ifThenElse(
            {lessThan(vector, vectors)},
            [&] { return Values{accumulator.getTerm(e, point, lanes, {})}; },
            [&] { return Values{accumulator.getNeutral(e, lanes)}; });
        return Values{combine(before.front(), term.front())};
      },
      kMaxUnrolled);
  return e.reduceLanes(accumulator.combineLanes(e, partial.front()), kWarpSize,
                       combine);
}

void InlinedReduction::emit() {
  Type type = accumulator.getType();
  int64_t warps = e.getNumThreads() / kWarpSize;
  Value slots = e.allocateShared(rows * warps * vtensor::getElementBytes(type));
  Lanes lanes = chooseLanes();
  for (int64_t row = 0; row < rows; ++row) {
    Value partial = reduceInWarp(row, lanes);
    e.ifThen({lessThan(e.getLane(), 1)},
             [&] { e.storeAt(slots, e.getWarp() + row * warps, partial); });
  }
  e.barrier();

  Value result = op.getResult(0);
  Values totals;
  for (int64_t row = 0; row < rows; ++row) {
    Value total = e.loadAt(slots, row * warps, type);
    for (int64_t warp = 1; warp < warps; ++warp)
      total = accumulator.combine(e, total,
                                  e.loadAt(slots, row * warps + warp, type));
    if (Type element = getElementTypeOrSelf(result); element != type)
      total = e.create<arith::TruncFOp>(element, total);
    totals.push_back(total);
  }
  e.setElements(result, [&e = e, result, totals](ArrayRef<Expr> coords) {
    Expr row = linearize(coords, vtensor::getShape(result));
    Value total = totals.front();
    for (size_t other = 1; other < totals.size(); ++other)
      total = e.create<arith::SelectOp>(e.emitGuard({row - int64_t(other)}),
                                        totals[other], total);
    return total;
  });
}

void codegen::emitInlinedReductions(GPUEmitter &e) {
  for (const vtensor::Reduction &reduction :
       vtensor::getInlinedReductions(e.getKernel()))
    InlinedReduction(e, reduction).emit();
}

int64_t codegen::countMovingBytes(const Footprint &footprint,
                                  ArrayRef<unsigned> dims) {
  int64_t bytes = 0;
  for (const BufferAccess &access : footprint.getAccesses())
    if (llvm::any_of(
            dims, [&](unsigned dim) { return access.offset.dependsOn(dim); }))
      bytes += vtensor::getElementBytes(access.buffer.getType());
  return bytes;
}

int64_t codegen::countInlinedBytes(vtensor::KernelOp kernel) {
  int64_t bytes = 0;
  for (const vtensor::Reduction &reduction :
       vtensor::getInlinedReductions(kernel)) {
    Domain loops = vtensor::getLoops(reduction.op);
    Footprint footprint(loops);
    footprint.addInputs(reduction.op, getIdentityCoords(loops.getRank()));
    bytes += ShapedType::getNumElements(*loops.getStaticShape()) *
             countMovingBytes(footprint, reduction.reductionDims);
  }
  return bytes;
}

bool codegen::readsInlinedReduction(Value tensor) {
  SetVector<Value> reached;
  reached.insert(tensor);
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (!op)
      continue;
    if (vtensor::Reduction::match(op))
      return true;
    reached.insert_range(op->getOperands());
  }
  return false;
}
