//===- Mask.cpp - What the masks of an attention op do --------------------===//
//
// MLIR's integer range analysis does not serve: these bounds are SSA values,
// which a kernel computes at run time.
//
//===----------------------------------------------------------------------===//

#include "VTC/Dialect/VTensor/IR/Mask.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::vtensor;
using FloatTest = arith::CmpFPredicate;
using IntegerTest = arith::CmpIPredicate;

static unsigned getWidth(Type type) {
  return type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
}

Bounds Bounds::getUnknown(OpBuilder &builder, Location loc, Type type) {
  auto get = [&](TypedAttr value) -> Value {
    return arith::ConstantOp::create(builder, loc, value);
  };
  if (isa<FloatType>(type))
    return {get(builder.getFloatAttr(type, NAN)),
            get(builder.getFloatAttr(type, NAN))};
  APInt min = APInt::getSignedMinValue(getWidth(type)), max = ~min;
  if (type.isInteger(1))
    std::swap(min, max);
  return {get(builder.getIntegerAttr(type, min)),
          get(builder.getIntegerAttr(type, max))};
}

template <typename MinOp, typename MaxOp>
static Bounds joinWith(OpBuilder &builder, const Bounds &a, const Bounds &b) {
  return {builder.createOrFold<MinOp>(a.min.getLoc(), a.min, b.min),
          builder.createOrFold<MaxOp>(a.max.getLoc(), a.max, b.max)};
}

Bounds Bounds::join(OpBuilder &builder, const Bounds &other) const {
  Type type = getElementTypeOrSelf(min);
  if (isa<FloatType>(type))
    return joinWith<arith::MinimumFOp, arith::MaximumFOp>(builder, *this,
                                                          other);
  if (type.isInteger(1))
    return joinWith<arith::AndIOp, arith::OrIOp>(builder, *this, other);
  return joinWith<arith::MinSIOp, arith::MaxSIOp>(builder, *this, other);
}

//===----------------------------------------------------------------------===//
// Interval arithmetic
//===----------------------------------------------------------------------===//

static bool testsEquality(Operation *op) {
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return llvm::is_contained({IntegerTest::eq, IntegerTest::ne},
                              compare.getPredicate());
  auto compare = dyn_cast<arith::CmpFOp>(op);
  return compare && llvm::is_contained({FloatTest::OEQ, FloatTest::UEQ,
                                        FloatTest::ONE, FloatTest::UNE},
                                       compare.getPredicate());
}

/// Barring overflow and NaN, each of these is monotonic in each operand while
/// the others stand still, or tests for equality.
bool Masks::canBound(Operation *op) {
  using namespace arith;
  if (op->getNumResults() != 1 || isa<ShapedType>(op->getResult(0).getType()))
    return false;
  if (isa<SizeOp>(op))
    return true;
  // This covers constants, logic, and casts of truth values.
  if (isa_and_present<ArithDialect>(op->getDialect()) &&
      llvm::all_of(op->getOperandTypes(),
                   [](Type type) { return type.isInteger(1); }))
    return true;
  if (auto compare = dyn_cast<CmpIOp>(op))
    return !llvm::is_contained({IntegerTest::ult, IntegerTest::ule,
                                IntegerTest::ugt, IntegerTest::uge},
                               compare.getPredicate());
  if (APInt divisor; isa<DivSIOp, FloorDivSIOp>(op))
    return matchPattern(op->getOperand(1), m_ConstantInt(&divisor)) &&
           divisor.isStrictlyPositive();
  return isa<AddFOp, AddIOp, CmpFOp, ExtFOp, ExtSIOp, IndexCastOp, MaximumFOp,
             MaxNumFOp, MaxSIOp, MinimumFOp, MinNumFOp, MinSIOp, MulFOp, MulIOp,
             NegFOp, SelectOp, SIToFPOp, SubFOp, SubIOp, TruncFOp, TruncIOp>(
      op);
}

namespace {
class IntervalBuilder {
public:
  IntervalBuilder(OpBuilder &builder, Location loc)
      : builder(builder), loc(loc) {}

  template <typename OpTy, typename... Args>
  Value create(Args &&...args) {
    return builder.createOrFold<OpTy>(loc, std::forward<Args>(args)...);
  }
  Value getFloat(Type type, double value) {
    return create<arith::ConstantOp>(builder.getFloatAttr(type, value));
  }
  Value getTrue() {
    return create<arith::ConstantOp>(builder.getBoolAttr(true));
  }
  Bounds getUnknown(Type type) {
    return Bounds::getUnknown(builder, loc, type);
  }
  Value both(Value lhs, Value rhs) { return create<arith::AndIOp>(lhs, rhs); }
  /// False for a NaN.
  Value isAtMost(Value lhs, Value rhs);
  Bounds select(Value condition, const Bounds &lhs, const Bounds &rhs) {
    return {create<arith::SelectOp>(condition, lhs.min, rhs.min),
            create<arith::SelectOp>(condition, lhs.max, rhs.max)};
  }

  /// For an op that `canBound` accepts.
  Bounds apply(Operation *op, ArrayRef<Bounds> operands);

private:
  Value applyAt(Operation *op, ValueRange operands);
  Bounds applyAtCorners(Operation *op, ArrayRef<Bounds> operands);
  Value fitsIn(const Bounds &bounds, unsigned width);
  Value areCornersExtreme(Operation *op, ArrayRef<Bounds> operands,
                          const Bounds &result);

  OpBuilder &builder;
  Location loc;
};
} // namespace

Value IntervalBuilder::isAtMost(Value lhs, Value rhs) {
  if (isa<FloatType>(lhs.getType()))
    return create<arith::CmpFOp>(FloatTest::OLE, lhs, rhs);
  return create<arith::CmpIOp>(lhs.getType().isInteger(1) ? IntegerTest::ule
                                                          : IntegerTest::sle,
                               lhs, rhs);
}

Value IntervalBuilder::applyAt(Operation *op, ValueRange operands) {
  Operation *copy = builder.clone(*op);
  copy->setOperands(operands);
  // A corner need not be a case that occurs, so promises about those are void.
  if (isa<arith::ArithIntegerOverflowFlagsInterface>(copy))
    copy->setAttr("overflowFlags",
                  arith::IntegerOverflowFlagsAttr::get(op->getContext(), {}));
  if (isa<arith::ArithFastMathInterface>(copy))
    copy->setAttr("fastmath",
                  arith::FastMathFlagsAttr::get(op->getContext(), {}));
  SmallVector<Value> folded;
  if (failed(builder.tryFold(copy, folded)) || folded.empty())
    return copy->getResult(0);
  copy->erase();
  return folded.front();
}

Bounds IntervalBuilder::applyAtCorners(Operation *op,
                                       ArrayRef<Bounds> operands) {
  const auto *wide = llvm::find_if(
      operands, [](const Bounds &bounds) { return bounds.min != bounds.max; });
  if (wide == operands.end()) {
    Value point = applyAt(op, llvm::map_to_vector(operands, [](Bounds bounds) {
                            return bounds.min;
                          }));
    return {point, point};
  }
  auto applyAtEnd = [&](Value end) {
    SmallVector<Bounds> face(operands);
    face[wide - operands.begin()] = {end, end};
    return applyAtCorners(op, face);
  };
  Bounds atMin = applyAtEnd(wide->min);
  return atMin.join(builder, applyAtEnd(wide->max));
}

Value IntervalBuilder::fitsIn(const Bounds &bounds, unsigned width) {
  Type type = bounds.min.getType();
  if (width >= getWidth(type))
    return getTrue();
  auto get = [&](int64_t value) {
    return create<arith::ConstantOp>(builder.getIntegerAttr(type, value));
  };
  Value isAbove = isAtMost(get(llvm::minIntN(width)), bounds.min);
  return both(isAbove, isAtMost(bounds.max, get(llvm::maxIntN(width))));
}

Value IntervalBuilder::areCornersExtreme(Operation *op,
                                         ArrayRef<Bounds> operands,
                                         const Bounds &result) {
  Value holds = getTrue();
  // A selection passes on the NaN of the side that it takes, and only that.
  if (isa<arith::SelectOp>(op))
    return holds;
  unsigned width = getWidth(result.min.getType());
  for (const Bounds &operand : operands) {
    Type type = operand.min.getType();
    if (isa<FloatType>(type))
      holds = both(holds, isAtMost(operand.min, operand.max));
    else if (type.isInteger(1))
      continue;
    else if (isa<arith::AddIOp, arith::SubIOp>(op))
      holds = both(holds, fitsIn(operand, width - 1));
    else if (isa<arith::MulIOp>(op))
      holds = both(holds, fitsIn(operand, width / 2));
    else if (isa<arith::TruncIOp, arith::IndexCastOp>(op))
      holds = both(holds, fitsIn(operand, width));
  }
  // Between the two infinities may lie infinity times zero.
  if (isa<arith::MulFOp>(op)) {
    Value sum = create<arith::AddFOp>(result.min, result.max);
    holds = both(holds, isAtMost(sum, sum));
  }
  if (!testsEquality(op))
    return holds;
  // The answer is certain for ranges that do not meet, and for one number.
  const Bounds &lhs = operands[0], &rhs = operands[1];
  Value isAbove = isAtMost(rhs.min, lhs.max);
  Value meet = both(isAbove, isAtMost(lhs.min, rhs.max));
  Value isBelow = isAtMost(lhs.max, rhs.min);
  Value coincide = both(isBelow, isAtMost(rhs.max, lhs.min));
  return both(holds, create<arith::SelectOp>(meet, coincide, getTrue()));
}

Bounds IntervalBuilder::apply(Operation *op, ArrayRef<Bounds> operands) {
  Bounds result = applyAtCorners(op, operands);
  if (operands.empty())
    return result;
  Value holds = areCornersExtreme(op, operands, result);
  return select(holds, result, getUnknown(result.min.getType()));
}

//===----------------------------------------------------------------------===//
// Masks
//===----------------------------------------------------------------------===//

Masks::Masks(Block &modifier, bool trustsLowest)
    : modifier(modifier), trustsLowest(trustsLowest),
      clearModifier(std::make_unique<Block>()) {
  OpBuilder builder(modifier.getParentOp()->getContext());
  builder.setInsertionPointToEnd(clearModifier.get());
  IRMapping clear;
  for (BlockArgument argument : modifier.getArguments())
    clear.map(argument, clearModifier->addArgument(argument.getType(),
                                                   argument.getLoc()));

  DenseSet<Value> scores = {modifier.getArgument(0)};
  auto match = [&](Operation *op) -> std::optional<Mask> {
    bool selects = isa<arith::SelectOp>(op);
    if (!selects && !isa<arith::AddFOp>(op))
      return std::nullopt;
    Value first = op->getOperand(selects), second = op->getOperand(selects + 1);
    bool isFirst = scores.contains(first);
    Value score = isFirst ? first : second, other = isFirst ? second : first;
    Value value = selects ? op->getOperand(0) : other;
    if (!scores.contains(score) || scores.contains(other) ||
        scores.contains(value) || matchPattern(value, m_Constant()))
      return std::nullopt;
    return Mask{op, score, value,
                selects ? cast<TypedAttr>(builder.getBoolAttr(isFirst))
                        : builder.getZeroAttr(value.getType())};
  };
  // What a region captures would hide from the search for scores.
  bool isFlat = llvm::none_of(
      modifier, [](Operation &op) { return op.getNumRegions() != 0; });
  // Without a softmax, a low score hides nothing.
  bool mayHide =
      isFlat && cast<AttentionOp>(modifier.getParentOp()).hasSoftmax();
  for (Operation &op : modifier) {
    if (std::optional<Mask> mask = mayHide ? match(&op) : std::nullopt) {
      masks.push_back(*mask);
      reached.insert(mask->value);
      clear.map(op.getResult(0), clear.lookup(mask->score));
    } else {
      builder.clone(op, clear);
    }
    if (llvm::any_of(op.getOperands(),
                     [&](Value operand) { return scores.contains(operand); }))
      scores.insert_range(op.getResults());
  }
  for (size_t next = 0; next < reached.size(); ++next)
    if (Operation *op = reached[next].getDefiningOp())
      reached.insert_range(op->getOperands());
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(*clearModifier)))
    if (op.use_empty() && !isa<YieldOp>(op))
      op.erase();
}

Masks::Verdict Masks::judge(OpBuilder &builder, ArrayRef<Bounds> extras,
                            function_ref<Value(SizeOp)> getSize) const {
  IntervalBuilder b(builder, modifier.getParentOp()->getLoc());
  DenseMap<Value, Bounds> known;
  for (auto [argument, bounds] :
       llvm::zip_equal(modifier.getArguments().drop_front(), extras))
    known[argument] = bounds;
  auto get = [&](Value value) {
    Bounds bounds = known.lookup(value);
    return bounds.min ? bounds : b.getUnknown(value.getType());
  };

  Value isClear = b.getTrue();
  for (Operation &op : modifier.without_terminator()) {
    if (!canBound(&op))
      continue;
    Value result = op.getResult(0);
    if (auto size = dyn_cast<SizeOp>(op)) {
      Value value = getSize(size);
      known[result] = {value, value};
      continue;
    }
    known[result] = b.apply(&op, llvm::map_to_vector(op.getOperands(), get));

    const auto *mask =
        llvm::find_if(masks, [&](const Mask &mask) { return mask.op == &op; });
    if (mask == masks.end())
      continue;
    auto [min, max] = get(mask->value);
    Value neutral = b.create<arith::ConstantOp>(mask->neutral);
    isClear = b.both(isClear, b.isAtMost(neutral, min));
    isClear = b.both(isClear, b.isAtMost(max, neutral));
    if (isa<arith::AddFOp>(op)) {
      Type type = result.getType();
      Value lowest = b.getFloat(type, -INFINITY);
      Value hides = b.isAtMost(max, trustsLowest ? b.getFloat(type, kLowestMask)
                                                 : lowest);
      Value half = b.create<arith::MulFOp>(max, b.getFloat(type, 0.5));
      known[result] = b.select(hides, {lowest, half}, get(result));
    }
  }

  auto [min, max] = get(modifier.getTerminator()->getOperand(0));
  return {b.create<arith::MaximumFOp>(min, max), isClear};
}
