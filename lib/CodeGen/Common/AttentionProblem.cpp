//===- AttentionProblem.cpp - An attention op as schedules see it ---------===//

#include "VTC/CodeGen/Common/AttentionProblem.h"

#include "VTC/CodeGen/Common/SingleStep.h"
#include "VTC/IndexMap/Access.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <limits>

using namespace mlir;
using namespace vtc;
using namespace vtc::codegen;
using vtensor::getDomain;

bool AttentionProblem::isSupported(vtensor::AttentionOp op) {
  return !getDomain(op.getKey()).getExtents().back().hasSymbol() &&
         !getDomain(op.getValue()).getExtents().back().hasSymbol();
}

/// Tiles that are too large for a run cost less than tiles that are too small.
static int64_t tune(const vtensor::Symbols &symbols, const Expr &size,
                    int64_t least) {
  return size.asConstant().value_or(std::clamp(
      std::max(symbols.estimate(size), least), int64_t(1),
      std::max<int64_t>(symbols.getMax(size).value_or(INT64_MAX), 1)));
}

AttentionProblem::AttentionProblem(vtensor::AttentionOp op, bool isSingleStep)
    : query(op.getQuery()), key(op.getKey()), value(op.getValue()),
      extras(op.getExtras()), modifier(&op.getModifier().front()),
      hasSoftmax(op.hasSoftmax()),
      numKeys(getDomain(key).getExtents().end()[-2]),
      depth(op.getKey().getType().getShape().back()),
      width(op.getValue().getType().getShape().back()),
      zeroNanRows(op.getZeroNanRows()), symbols(vtensor::Symbols::of(op)) {
  // What keys and values touch, over `loops` and two more: key and element.
  auto getReads = [&](Domain loops, ArrayRef<Expr> batch, Value operand) {
    Coords coords(batch);
    coords.push_back(loops.addDim(numKeys));
    coords.push_back(loops.addDim(operand == key ? depth : width));
    return Footprint::ofValue(loops, operand, coords);
  };

  // Only the part of an address that the batch decides matters for the split.
  Coords outer(getDomain(query).getExtents().drop_back());
  Coords batch = getIdentityCoords(outer.size() - 1);
  SmallVector<Expr> exprs;
  for (Value operand : {key, value}) {
    Coords coords = batch;
    coords.append({0, 0});
    llvm::append_range(
        exprs, Footprint::ofValue(Domain(outer), operand, coords).getExprs());
  }
  split = LoopSplit::get(Domain(outer), exprs);

  batch.assign(split.oldLoops.begin(), split.oldLoops.end() - 1);
  Footprint keys = getReads(split.loops, batch, key);
  Footprint values = getReads(split.loops, batch, value);
  for (unsigned loop : llvm::seq(split.loops.getRank()))
    (keys.dependsOn(loop) || values.dependsOn(loop) ? groupLoops : rowLoops)
        .push_back(loop);
  Domain oneStep = split.loops;
  steps = fixSteps(oneStep, rowLoops);
  if (isSingleStep)
    split.loops = oneStep;
  countLoops();
  typicalPositions = isSingleStep && outer.back().hasSymbol()
                         ? 1
                         : tune(symbols, outer.back(), 64);

  if (groupLoops.empty() || values.getAccesses().empty())
    return;
  Expr offset = pinSymbols(values.getAccesses().front().offset);
  int64_t groupStride = offset.getCoefficient(groupLoops.back());
  int64_t keyStride = offset.getCoefficient(split.loops.getRank());
  if (std::abs(groupStride) < std::abs(keyStride))
    numInterleaved =
        split.loops.getExtents()[groupLoops.back()].asConstant().value_or(1);
}

void AttentionProblem::countLoops() {
  numGroups = numRows = 1;
  for (auto [loop, extent] : llvm::enumerate(split.loops.getExtents())) {
    Expr &count = llvm::is_contained(groupLoops, loop) ? numGroups : numRows;
    count = count * extent;
  }
  typical = {tune(symbols, numGroups, 1), tune(symbols, numRows, 64),
             tune(symbols, numKeys, 1024)};
}

Coords AttentionProblem::getRowCoords(const Expr &group, const Expr &row,
                                      const Expr &column) const {
  Coords loops(split.extents.size());
  auto bindLoops = [&](ArrayRef<unsigned> dims, const Expr &index) {
    Coords shape = llvm::map_to_vector<4>(
        dims, [&](unsigned dim) { return split.loops.getExtents()[dim]; });
    for (auto [dim, digit] : llvm::zip(dims, delinearize(index, shape)))
      loops[dim] = digit;
  };
  bindLoops(groupLoops, group);
  bindLoops(rowLoops, row);
  Coords coords = substitute(split.oldLoops, loops);
  coords.push_back(column);
  return coords;
}

Coords AttentionProblem::getKeyCoords(const Expr &group, const Expr &key,
                                      const Expr &column) const {
  Coords coords = getRowCoords(group, 0, column);
  coords.end()[-2] = key;
  return coords;
}

void AttentionProblem::orderRowsByPosition() {
  llvm::sort(rowLoops, [&](unsigned lhs, unsigned rhs) {
    return std::pair(!isPosition(lhs), lhs) < std::pair(!isPosition(rhs), rhs);
  });
}

void AttentionProblem::separateHeads() {
  auto isHead = [&](unsigned loop) { return !isPosition(loop); };
  llvm::copy_if(rowLoops, std::back_inserter(groupLoops), isHead);
  llvm::erase_if(rowLoops, isHead);
  numInterleaved = 1;
  countLoops();
}

Footprint AttentionProblem::getFootprint(Value extra) const {
  Domain domain = split.loops;
  Coords coords = split.oldLoops;
  coords.push_back(domain.addDim(numKeys));
  return Footprint::ofValue(domain, extra, coords);
}

bool AttentionProblem::isSharedByRows(Value extra) const {
  Footprint footprint = getFootprint(extra);
  return llvm::none_of(
      rowLoops, [&](unsigned loop) { return footprint.dependsOn(loop); });
}

bool AttentionProblem::isSharedByKeys(Value extra) const {
  return !getFootprint(extra).dependsOn(split.loops.getRank());
}

int64_t AttentionProblem::countRepeats(Value extra) const {
  Footprint footprint = getFootprint(extra);
  int64_t count = 1;
  for (unsigned loop : llvm::reverse(rowLoops)) {
    std::optional<int64_t> extent = split.loops.getExtents()[loop].asConstant();
    if (!extent || footprint.dependsOn(loop))
      break;
    count *= *extent;
  }
  return count;
}

bool AttentionProblem::isTransposed(Value operand) {
  Footprint footprint = Footprint::ofValue(operand);
  unsigned rank = getDomain(operand).getRank();
  return footprint.getContiguousLength(rank - 1) == 1 &&
         footprint.getContiguousLength(rank - 2) > 1;
}

Value AttentionProblem::emitScore(KernelEmitter &e, Value dot,
                                  ArrayRef<Value> extras, Lanes lanes) const {
  SmallVector<Value> arguments = {dot};
  llvm::append_range(arguments, extras);
  return e.broadcast(e.emitBody(*modifier, arguments, lanes).front(), lanes);
}

Value AttentionProblem::emitResult(KernelEmitter &e, Value weighted, Value sum,
                                   Lanes lanes) const {
  if (!hasSoftmax)
    return weighted;
  // The sum is 0 for a fully masked row, and NaN if a score is NaN or infinite.
  // Either makes the result NaN unless it is guarded.
  SoftmaxMath math(e);
  Value one = e.getFloat(sum.getType(), 1);
  // With no keys at all, the product is an empty sum.
  if (!e.isCertain({numKeys - 1}))
    sum = e.create<arith::SelectOp>(e.emitGuard({numKeys - 1}), sum, one);
  // Any other sum is at least 1, where a GPU's reciprocal is good to an ulp.
  Value inverse =
      e.create<arith::DivFOp>(one, sum,
                              e.getTarget().isGPU ? arith::FastMathFlags::afn
                                                  : arith::FastMathFlags::none);
  if (!zeroNanRows)
    return math.multiply(weighted, e.broadcast(inverse, lanes));
  auto test = [&](arith::CmpFPredicate predicate) -> Value {
    return e.create<arith::CmpFOp>(predicate, sum, math.getZero());
  };
  inverse =
      e.create<arith::SelectOp>(test(arith::CmpFPredicate::OGT), inverse, one);
  return e.create<arith::SelectOp>(
      test(arith::CmpFPredicate::ORD),
      math.multiply(weighted, e.broadcast(inverse, lanes)),
      math.getZero(lanes));
}

Value SoftmaxMath::getLowest(Lanes lanes) const {
  return e.getFloat(lanes.getType(e.getBuilder().getF32Type()),
                    -std::numeric_limits<double>::infinity());
}

Value SoftmaxMath::getZero(Lanes lanes) const {
  return e.getFloat(lanes.getType(e.getBuilder().getF32Type()), 0);
}

Value SoftmaxMath::toF32(Value value) const {
  Type type = e.getBuilder().getF32Type();
  if (auto vector = dyn_cast<VectorType>(value.getType()))
    type = vector.clone(type);
  return value.getType() == type ? value : e.create<arith::ExtFOp>(type, value);
}

Value SoftmaxMath::add(Value lhs, Value rhs) const {
  return e.create<arith::AddFOp>(lhs, rhs);
}

Value SoftmaxMath::multiply(Value lhs, Value rhs) const {
  return e.create<arith::MulFOp>(lhs, rhs);
}

Value SoftmaxMath::multiplyAdd(Value lhs, Value rhs, Value addend) const {
  // Unlike math.fma, this needs no library on a CPU without the instruction.
  constexpr auto contract = arith::FastMathFlags::contract;
  return e.create<arith::AddFOp>(e.create<arith::MulFOp>(lhs, rhs, contract),
                                 addend, contract);
}

Value SoftmaxMath::max(Value lhs, Value rhs) const {
  // Each of these is one instruction on its target.
  if (e.getTarget().isGPU)
    return e.create<arith::MaxNumFOp>(lhs, rhs);
  return e.create<arith::SelectOp>(
      e.create<arith::CmpFOp>(arith::CmpFPredicate::OGT, rhs, lhs), rhs, lhs);
}

Value SoftmaxMath::getShift(Value max) const {
  Type type = max.getType();
  Value isMasked = e.create<arith::CmpFOp>(arith::CmpFPredicate::OEQ, max,
                                           e.getFloat(type, -INFINITY));
  return e.create<arith::SelectOp>(isMasked, e.getFloat(type, 0), max);
}

Value SoftmaxMath::getWeight(Value score, Value shift) const {
  return e.create<math::ExpOp>(e.create<arith::SubFOp>(score, shift));
}
