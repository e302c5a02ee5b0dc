//===- RecognizeAttention.cpp - Form attention ops ------------------------===//

#include "AttentionMatch.h"

#include "VTC/Dialect/VTensor/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

namespace vtc::vtensor {
#define GEN_PASS_DEF_RECOGNIZEATTENTION
#include "VTC/Dialect/VTensor/Transforms/Passes.h.inc"
} // namespace vtc::vtensor

using namespace mlir;
using namespace vtc;
using namespace vtc::vtensor;

/// If `tensor` is another one times a constant, and has no other reader,
/// returns the other and multiplies `scale` by the constant. Scaling the scores
/// instead costs less, and leaves the operand's loads plain copies.
static Value peelScale(Value tensor, double &scale) {
  auto op = tensor.getDefiningOp<linalg::GenericOp>();
  if (!op || !isElementwise(op) || !tensor.hasOneUse())
    return tensor;
  Operation *product =
      stripCasts(op.getBody()->getTerminator()->getOperand(0)).getDefiningOp();
  if (!isa_and_present<arith::MulFOp, arith::DivFOp>(product))
    return tensor;
  bool divides = isa<arith::DivFOp>(product);
  for (unsigned side = 0; side < (divides ? 1 : 2); ++side) {
    auto arg = dyn_cast<BlockArgument>(stripCasts(product->getOperand(side)));
    FloatAttr constant;
    if (!arg || arg.getOwner() != op.getBody() ||
        !matchPattern(stripCasts(product->getOperand(1 - side)),
                      m_Constant(&constant)))
      continue;
    OpOperand *input = op.getMatchingOpOperand(arg);
    double factor = constant.getValueAsDouble();
    double combined = divides ? scale / factor : scale * factor;
    if (input->get().getType() != tensor.getType() ||
        !op.getMatchingIndexingMap(input).isIdentity() ||
        !std::isnormal(static_cast<float>(combined)))
      continue;
    scale = combined;
    return input->get();
  }
  return tensor;
}

Value vtensor::createView(OpBuilder &builder, Location loc,
                          const TensorRead &read, const Domain &domain) {
  IndexMap map = IndexMap::get(domain, read.coords);
  if (getDomain(read.tensor) == domain && map == IndexMap::getIdentity(domain))
    return read.tensor;
  return ViewOp::create(builder, loc, read.tensor, map);
}

Value vtensor::createIota(OpBuilder &builder, Location loc, const Expr &size) {
  Type type = builder.getI64Type();
  Value empty = createEmpty(builder, loc, getTensorType(Domain(size), type));
  return linalg::GenericOp::create(
             builder, loc, empty.getType(), ValueRange(), empty,
             builder.getDimIdentityMap(), utils::IteratorType::parallel,
             [&](OpBuilder &b, Location loc, ValueRange) {
               Value index = linalg::IndexOp::create(b, loc, 0);
               index = arith::IndexCastOp::create(b, loc, type, index);
               linalg::YieldOp::create(b, loc, index);
             })
      .getResult(0);
}

bool vtensor::isIota(Value tensor) {
  auto op = tensor.getDefiningOp<linalg::GenericOp>();
  if (!op || !isElementwise(op))
    return false;
  auto number = op.getBody()
                    ->getTerminator()
                    ->getOperand(0)
                    .getDefiningOp<arith::IndexCastOp>();
  auto index =
      number ? number.getIn().getDefiningOp<linalg::IndexOp>() : nullptr;
  return index && index.getDim() == 0 && number.getType().isInteger(64);
}

Value AttentionMatch::cloneScore(
    Value value, OpBuilder &builder, IRMapping &cloned,
    llvm::function_ref<Value(const Extra &)> addArgument) {
  if (Value found = cloned.lookupOrNull(value))
    return found;
  if (Operation *def = value.getDefiningOp()) {
    for (Value operand : def->getOperands())
      cloneScore(operand, builder, cloned, addArgument);
    return builder.clone(*def, cloned)->getResult(0);
  }
  cloned.map(value, addArgument(*llvm::find_if(extras, [&](const Extra &extra) {
               return extra.scalar == value;
             })));
  return cloned.lookup(value);
}

AttentionOp AttentionMatch::rewrite(RewriterBase &rewriter) {
  Location loc = output.op.getLoc();
  rewriter.setInsertionPoint(output.op);

  // The rows are the last loop that shares keys and values, if there is one.
  // `dims` sends the domain to the dimensions of a B x M x S tensor.
  std::optional<unsigned> rowDim;
  for (unsigned dim = 0; dim < keyDim; ++dim)
    if (!key.dependsOn(dim) && !value.dependsOn(dim))
      rowDim = dim;
  Coords batch;
  Coords dims(keyDim);
  for (unsigned dim = 0; dim < keyDim; ++dim)
    if (dim != rowDim) {
      dims[dim] = Expr::dim(batch.size());
      batch.push_back(output.loops.getExtents()[rowLoops[dim]]);
    }
  Expr second = Expr::dim(batch.size()), last = Expr::dim(batch.size() + 1);
  if (rowDim)
    dims[*rowDim] = second;
  Expr numRows = rowDim ? output.loops.getExtents()[rowLoops[*rowDim]] : 1;
  Expr numKeys = countPoints(output.loops, output.kDims);
  auto getShapeWith = [&](const Expr &rows, const Expr &columns) {
    Coords shape = batch;
    shape.append({rows, columns});
    return Domain(shape);
  };
  auto createOperand = [&](const TensorRead &read, const Expr &keyIndex,
                           const Expr &rows, const Expr &columns) {
    Coords all = dims;
    all.append({keyIndex, last});
    return createView(rewriter, loc,
                      {read.tensor, substitute(read.coords, all)},
                      getShapeWith(rows, columns));
  };

  double scale = 1;
  SmallVector<Operation *> scalings;
  for (TensorRead *read : {&query, &key}) {
    Value plain = hasSoftmax ? peelScale(read->tensor, scale) : read->tensor;
    if (plain != read->tensor)
      scalings.push_back(std::exchange(read->tensor, plain).getDefiningOp());
  }
  Expr depth = countPoints(scores.loops, scores.kDims);
  Expr width = countPoints(output.loops, columnLoops);
  SmallVector<Value> operands = {createOperand(query, 0, numRows, depth),
                                 createOperand(key, second, numKeys, depth),
                                 createOperand(value, second, numKeys, width)};

  Type f32 = rewriter.getF32Type();
  auto *modifier = new Block;
  OpBuilder inner(rewriter.getContext());
  inner.setInsertionPointToEnd(modifier);
  Value scaled = modifier->addArgument(f32, loc);
  if (scale != 1)
    scaled = arith::MulFOp::create(
        inner, loc, scaled,
        arith::ConstantOp::create(inner, loc, inner.getF32FloatAttr(scale)));
  IRMapping cloned;
  cloned.map(dot, scaled);
  Value result = cloneScore(score, inner, cloned, [&](const Extra &extra) {
    TensorRead read = extra.read;
    if (!read.tensor)
      read.tensor = createIota(rewriter, loc, extra.extent);
    operands.push_back(createOperand(read, last, numRows, numKeys));
    Value arg = modifier->addArgument(getElementTypeOrSelf(read.tensor), loc);
    if (arg.getType() == extra.scalar.getType())
      return arg;
    return Value(
        arith::IndexCastOp::create(inner, loc, extra.scalar.getType(), arg));
  });
  if (!result.getType().isF32())
    result = arith::ExtFOp::create(inner, loc, f32, result);
  YieldOp::create(inner, loc, result);

  auto attention = AttentionOp::create(
      rewriter, loc, getTensorType(getShapeWith(numRows, width), f32),
      operands[0], operands[1], operands[2], ArrayRef(operands).drop_front(3),
      zeroNanRows, /*no_softmax=*/!hasSoftmax);
  attention.getModifier().push_back(modifier);

  // The product's result has its parallel loops in their order.
  auto getResultDim = [&](unsigned loop) {
    return Expr::dim(loop - llvm::count_if(output.kDims, [&](unsigned other) {
                       return other < loop;
                     }));
  };
  Coords coords(batch.size() + 2);
  for (auto [dim, loop] : llvm::zip(dims, rowLoops))
    coords[*dim.asDim()] = getResultDim(loop);
  for (unsigned loop : columnLoops)
    coords.back() =
        coords.back() * output.loops.getExtents()[loop] + getResultDim(loop);
  rewriter.replaceOp(output.op, createView(rewriter, loc, {attention, coords},
                                           getDomain(output.op.getResult(0))));

  SetVector<Operation *> dead(replaced.rbegin(), replaced.rend());
  dead.insert_range(scalings);
  for (Operation *op : dead)
    rewriter.eraseOp(op);
  return attention;
}

namespace {

struct RecognizeAttentionPass
    : vtensor::impl::RecognizeAttentionBase<RecognizeAttentionPass> {
  using Base::Base;

  void runOnOperation() override {
    // A rewrite erases only the op that it starts from and earlier ones.
    SmallVector<Operation *> generics;
    getOperation().walk([&](linalg::GenericOp op) { generics.push_back(op); });
    for (Operation *op : generics)
      if (std::optional<Contraction> output = AttentionMatch::matchProduct(op))
        recognize(*output);
  }

  void recognize(Contraction output) {
    IRRewriter rewriter(&getContext());
    StringRef reason;
    for (bool weightsAreLhs : {true, false})
      for (const Contraction &scores : AttentionMatch::findScoreCandidates(
               weightsAreLhs ? output.lhs : output.rhs)) {
        AttentionMatch attempt(scores, output, weightsAreLhs);
        if (succeeded(attempt.match())) {
          attempt.rewrite(rewriter);
          return;
        }
        if (reason.empty())
          reason = attempt.getReason();
      }
    if (remarks && !reason.empty())
      emitRemark(output.op.getLoc()) << "not fused as attention: " << reason;
  }
};

} // namespace
