//===- InlineMasks.cpp - Compute masks in the attention op ----------------===//

#include "AttentionMatch.h"

#include "VTC/Dialect/VTensor/IR/Mask.h"
#include "VTC/Dialect/VTensor/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace vtc::vtensor {

#define GEN_PASS_DEF_INLINEMASKS
#include "VTC/Dialect/VTensor/Transforms/Passes.h.inc"

/// The same elements, from the tensor behind all quasi-affine views.
static TensorRead skipViews(TensorRead read, const Domain &domain) {
  while (auto view = read.tensor.getDefiningOp<ViewOp>()) {
    std::optional<ArrayRef<Expr>> inner = view.getMap().getSingleCoords();
    if (!inner || !view.getLookups().empty())
      break;
    read = {view.getSources()[view.getMap().getPieces()[0].source],
            substitute(*inner, read.coords)};
  }
  return {read.tensor, domain.simplify(read.coords)};
}

namespace {

/// Each score of a tile that is partly masked pays for the whole formula.
constexpr int64_t kMaxScalarOps = 96;

/// Builds a new modifier beside the op, over the domain of the scores.
class Inliner {
public:
  explicit Inliner(AttentionOp op);

  /// Whether the new extras are less to read than the old ones.
  bool pays() const;
  void rewrite();

private:
  /// With no tensor, the extra is its one coordinate, which is below `extent`.
  struct Extra {
    TensorRead read;
    Expr extent;
  };

  bool variesWithRows(const TensorRead &read) const {
    return read.tensor ? skipViews(read, domain).dependsOn(domain.getRank() - 2)
                       : read.dependsOn(domain.getRank() - 2);
  }
  bool isMatrix(const TensorRead &read) const {
    return read.tensor && variesWithRows(read) &&
           skipViews(read, domain).dependsOn(domain.getRank() - 1);
  }
  Value addExtra(const Extra &extra, Type type);
  Value trace(const TensorRead &read);
  Value traceProgression(const TensorRead &read);
  Value traceBody(linalg::GenericOp generic, ArrayRef<Expr> loops);

  AttentionOp op;
  Domain domain;
  std::unique_ptr<Block> modifier = std::make_unique<Block>();
  OpBuilder builder;
  SmallVector<Extra, 0> extras;
  SmallVector<std::pair<TensorRead, Value>, 0> known;
  int64_t budget = kMaxScalarOps;
};

struct InlineMasksPass : impl::InlineMasksBase<InlineMasksPass> {
  void runOnOperation() override;
};

} // namespace

//===----------------------------------------------------------------------===//
// Inlining
//===----------------------------------------------------------------------===//

Inliner::Inliner(AttentionOp op)
    : op(op), domain(getDomain(op.getExtras().front())),
      builder(op.getContext()) {
  builder.setInsertionPointToEnd(modifier.get());
  Block &old = op.getModifier().front();
  IRMapping mapping;
  mapping.map(old.getArgument(0),
              modifier->addArgument(builder.getF32Type(), op.getLoc()));
  for (auto [argument, extra] :
       llvm::zip_equal(old.getArguments().drop_front(), op.getExtras()))
    mapping.map(argument, trace({extra, getIdentityCoords(domain.getRank())}));
  for (Operation &scalar : old)
    builder.clone(scalar, mapping);
}

Value Inliner::addExtra(const Extra &extra, Type type) {
  extras.push_back(extra);
  return modifier->addArgument(type, op.getLoc());
}

static bool isFormula(linalg::GenericOp generic) {
  Block *body = generic.getBody();
  auto isAtHand = [&](Value value) {
    return value.getParentBlock() == body ||
           isa_and_present<arith::ConstantOp, SizeOp>(value.getDefiningOp());
  };
  return isElementwise(generic) &&
         llvm::all_of(generic.getInputs().getTypes(), hasKnownShape) &&
         llvm::all_of(*body, [&](Operation &scalar) {
           return llvm::all_of(scalar.getOperands(), isAtHand) &&
                  (isa<linalg::IndexOp, linalg::YieldOp>(scalar) ||
                   Masks::canBound(&scalar));
         });
}

Value Inliner::trace(const TensorRead &read) {
  TensorRead source = skipViews(read, domain);
  for (const auto &[other, scalar] : known)
    if (other == source)
      return scalar;

  Value scalar;
  auto generic = source.tensor.getDefiningOp<linalg::GenericOp>();
  int64_t cost = generic ? llvm::range_size(*generic.getBody()) : 0;
  if (TypedAttr splat = getSplatValue(source.tensor)) {
    scalar = arith::ConstantOp::create(builder, op.getLoc(), splat);
  } else if (generic && isMatrix(source) && isFormula(generic) &&
             cost <= budget) {
    budget -= cost;
    scalar = traceBody(generic, source.coords);
  } else {
    scalar = traceProgression(source);
  }
  if (!scalar)
    scalar = addExtra({read}, getElementTypeOrSelf(read.tensor));
  known.emplace_back(source, scalar);
  return scalar;
}

/// Static positions arrive folded into constants. As an index again they need
/// no loads. Null for any other tensor.
Value Inliner::traceProgression(const TensorRead &read) {
  DenseIntElementsAttr constant;
  if (!matchPattern(read.tensor, m_Constant(&constant)) || isMatrix(read) ||
      !constant.getElementType().isInteger(64) || constant.size() < 2)
    return {};
  auto numbers = constant.getValues<uint64_t>();
  for (auto [i, number] : llvm::enumerate(numbers))
    if (number != numbers[0] + i)
      return {};
  Value index =
      addExtra({{Value(), {linearize(read.coords, getShape(read.tensor))}},
                constant.size()},
               constant.getElementType());
  return arith::AddIOp::create(
      builder, op.getLoc(), index,
      arith::ConstantIntOp::create(builder, op.getLoc(), numbers[0], 64));
}

Value Inliner::traceBody(linalg::GenericOp generic, ArrayRef<Expr> loops) {
  IRMapping mapping;
  for (OpOperand *input : generic.getDpsInputOperands())
    if (Value argument = generic.getMatchingBlockArgument(input);
        !argument.use_empty())
      mapping.map(
          argument,
          trace({input->get(),
                 substitute(getCoords(generic.getMatchingIndexingMap(input)),
                            loops)}));
  // The attention op is isolated, so it needs its own copy of a constant.
  auto get = [&](Value value) {
    if (!mapping.contains(value))
      builder.clone(*value.getDefiningOp(), mapping);
    return mapping.lookup(value);
  };
  for (Operation &scalar : generic.getBody()->without_terminator()) {
    if (auto index = dyn_cast<linalg::IndexOp>(scalar)) {
      Value number = addExtra({{Value(), {loops[index.getDim()]}},
                               getLoops(generic).getExtents()[index.getDim()]},
                              builder.getI64Type());
      mapping.map(index.getResult(),
                  arith::IndexCastOp::create(builder, index.getLoc(),
                                             index.getType(), number));
      continue;
    }
    llvm::for_each(scalar.getOperands(), get);
    builder.clone(scalar, mapping);
  }
  return get(generic.getBody()->getTerminator()->getOperand(0));
}

bool Inliner::pays() const {
  int64_t before =
      llvm::count_if(op->getOperands().drop_front(3), [&](Value x) {
        return isMatrix({x, getIdentityCoords(domain.getRank())});
      });
  int64_t after = llvm::count_if(
      extras, [&](const Extra &extra) { return isMatrix(extra.read); });
  // A mask from memory that is combined with one of positions stays one matrix,
  // but needs no kernel to combine them.
  bool hasPositions = llvm::any_of(extras, [&](const Extra &extra) {
    return variesWithRows(extra.read) && !isMatrix(extra.read);
  });
  return budget < kMaxScalarOps &&
         (after < before || (after == before && hasPositions));
}

void Inliner::rewrite() {
  OpBuilder outer(op);
  SmallVector<Value> tensors;
  for (auto [read, extent] : extras) {
    if (!read.tensor)
      read.tensor = createIota(outer, op.getLoc(), extent);
    tensors.push_back(createView(outer, op.getLoc(), read, domain));
  }
  op.getExtrasMutable().assign(tensors);
  op.getModifier().getBlocks().clear();
  op.getModifier().push_back(modifier.release());
}

//===----------------------------------------------------------------------===//
// The band
//===----------------------------------------------------------------------===//

/// Whether constants alone hide one score of the first head.
static bool isHidden(AttentionOp op, const Masks &masks, int64_t position,
                     int64_t key) {
  Block scratch;
  OpBuilder builder(op.getContext());
  builder.setInsertionPointToEnd(&scratch);
  Coords point(op.getType().getRank() - 2, 0);
  point.append({position, key});

  SmallVector<Bounds> extras;
  for (Value extra : op.getExtras()) {
    auto [tensor, coords] = skipViews({extra, point}, Domain());
    Bounds &bounds = extras.emplace_back();
    if (llvm::any_of(coords, std::mem_fn(&Expr::hasSymbol)))
      continue;
    TypedAttr element;
    if (DenseElementsAttr all; matchPattern(tensor, m_Constant(&all)))
      element = cast<TypedAttr>(
          all.getValues<Attribute>()[linearize(coords, getShape(tensor))
                                         .getConstantTerm()]);
    else if (isIota(tensor))
      element = builder.getI64IntegerAttr(coords.front().getConstantTerm());
    if (element)
      bounds.min = bounds.max =
          arith::ConstantOp::create(builder, op.getLoc(), element);
  }
  FloatAttr ceiling;
  return matchPattern(
             masks.judge(builder, extras, [](SizeOp) { return Value(); })
                 .ceiling,
             m_Constant(&ceiling)) &&
         ceiling.getValueAsDouble() <= Masks::kHiddenScore;
}

/// Looks at the last keys of the first query, and the first keys of the last.
static void noteBand(AttentionOp op) {
  std::optional<SmallVector<int64_t>> shape =
      getDomain(op.getExtras().front()).getStaticShape();
  if (!shape || llvm::is_contained(*shape, 0))
    return;
  int64_t last = shape->end()[-2] - 1, keys = shape->back();
  Masks masks(op.getModifier().front(), /*trustsLowest=*/true);
  // A query stands at the key that is as far from the end as it is.
  int64_t own = std::clamp<int64_t>(keys - 1 - last, 0, keys - 1);
  int64_t end = *llvm::partition_point(llvm::seq(own, keys), [&](int64_t key) {
    return !isHidden(op, masks, 0, key);
  });
  int64_t first = *llvm::partition_point(llvm::seq(keys - 1), [&](int64_t key) {
    return isHidden(op, masks, last, key);
  });
  if (first > 0 || end < keys)
    op->setAttr(kBandAttr, DenseI64ArrayAttr::get(op.getContext(),
                                                  {last - first, end - 1}));
}

void InlineMasksPass::runOnOperation() {
  if (getOperation().getOps<AttentionOp>().empty())
    return markAllAnalysesPreserved();
  for (AttentionOp op : getOperation().getOps<AttentionOp>()) {
    if (op.getExtras().empty())
      continue;
    if (Inliner inliner(op); inliner.pays())
      inliner.rewrite();
    if (!op.getExtras().empty())
      noteBand(op);
  }
}

} // namespace vtc::vtensor
