//===- MergeProducts.cpp - One product for each set of rows ---------------===//
//
// The kernel of a small product can give each part of its result an epilogue of
// its own. Any other has one epilogue, so those are merged along with the
// products, and must be alike.
//
//===----------------------------------------------------------------------===//

#include "Projection.h"

#include "VTC/Dialect/VTensor/Transforms/Fusions.h"
#include "VTC/Dialect/VTensor/Transforms/Passes.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace vtc::vtensor {

#define GEN_PASS_DEF_MERGEPRODUCTS
#include "VTC/Dialect/VTensor/Transforms/Passes.h.inc"

/// Each matrix adds a test to the loads, and each result one to the stores. A
/// small product has instructions to spare.
static constexpr size_t kMaxMerged = 8, kMaxSmallMerged = 16;
/// Leaves most tiles of a large product inside one matrix.
static constexpr int64_t kTileColumns = 64;
/// Reading through a concat adds up to 3% to the instructions, which beyond so
/// many multiply-adds takes longer than the launch that is saved.
static constexpr double kMaxMultiplyAdds = 1LL << 32;

namespace {
/// A projection, and elementwise ops that read only it, each other and
/// constants.
struct Branch : Projection {
  static std::optional<Branch> match(Operation *op,
                                     const ConstantTensors &constants);

  bool canMergeWith(const Branch &other) const;
  /// The number of the op that computes `value`, if it is one of `ops`.
  std::optional<size_t> find(Value value) const {
    const auto *found = llvm::find(ops, value.getDefiningOp());
    return found == ops.end() ? std::nullopt
                              : std::optional(found - ops.begin());
  }
  /// The dimension of `input` that holds the columns, if it has one.
  std::optional<unsigned> getAxis(OpOperand &input) const {
    AffineMap map = cast<linalg::GenericOp>(input.getOwner())
                        .getMatchingIndexingMap(&input);
    return map.getResultPosition(
        getAffineDimExpr(resultAxis, map.getContext()));
  }
  Value getResult() const { return ops.back()->getResult(0); }

  /// The product first. Only the last has other users.
  SmallVector<Operation *> ops;

private:
  bool canTake(Operation *user, const ConstantTensors &constants) const;
};
} // namespace

//===----------------------------------------------------------------------===//
// Matching
//===----------------------------------------------------------------------===//

bool Branch::canTake(Operation *user, const ConstantTensors &constants) const {
  auto generic = dyn_cast<linalg::GenericOp>(user);
  if (!isElementwise(user) || generic.hasIndexSemantics() ||
      getDomain(user->getResult(0)) != getDomain(getResult()))
    return false;
  Domain shape = getDomain(getResult());
  return llvm::all_of(generic.getDpsInputOperands(), [&](OpOperand *input) {
    AffineMap map = generic.getMatchingIndexingMap(input);
    if (find(input->get()))
      return shape.simplify(getCoords(map)) ==
             shape.simplify(getIdentityCoords(map.getNumDims()));
    return constants.contains(input->get()) &&
           map.isProjectedPermutation(/*allowZeroInResults=*/true);
  });
}

/// Whether an elementwise op that could be an epilogue reads `tensor`.
static bool hasEpilogue(Value tensor) {
  return llvm::any_of(tensor.getUsers(), [&](Operation *user) {
    return (isElementwise(user) || isa<ViewOp>(user)) &&
           haveEqualSize(tensor, user->getResult(0)) &&
           (isElementwise(user) || hasEpilogue(user->getResult(0)));
  });
}

std::optional<Branch> Branch::match(Operation *op,
                                    const ConstantTensors &constants) {
  std::optional<Projection> projection = Projection::match(op, constants);
  if (!projection || op->use_empty())
    return std::nullopt;
  Branch branch{*projection, {op}};
  if (branch.isSmall)
    return branch;

  SmallVector<int64_t> loops = Contraction::match(op)->extents;
  if (branch.getNumColumns() % kTileColumns != 0 ||
      llvm::product_of(loops, 1.0) > kMaxMultiplyAdds)
    return std::nullopt;
  SmallVector<Operation *> users(op->getUsers());
  // A body may extract elements, and is in no order with the other users.
  auto isNested = [&](Operation *user) {
    return user->getBlock() != op->getBlock();
  };
  while (!users.empty() && llvm::none_of(users, isNested)) {
    Operation *next =
        *llvm::min_element(users, std::mem_fn(&Operation::isBeforeInBlock));
    if (!branch.canTake(next, constants))
      break;
    branch.ops.push_back(next);
    llvm::erase(users, next);
    llvm::append_range(users, next->getUsers());
  }
  if (users.size() != branch.getResult().getNumUses() ||
      hasEpilogue(branch.getResult()))
    return std::nullopt;
  return branch;
}

bool Branch::canMergeWith(const Branch &other) const {
  auto describe = [](const Branch &branch) {
    return std::tuple(branch.rows, branch.op->getOperand(0) == branch.rows,
                      getTypeWithExtent(branch.matrix, branch.axis, 0),
                      branch.isAlongColumns, branch.isSmall, branch.ops.size());
  };
  auto describeLoops = [&](linalg::GenericOp generic) {
    return std::tuple(generic.getIndexingMaps(), generic.getIteratorTypes(),
                      getTypeWithExtent(generic.getResult(0), resultAxis, 0));
  };
  auto areInputsAlike = [&](OpOperand *own, OpOperand *its) {
    if (find(own->get()) || other.find(its->get()))
      return find(own->get()) == other.find(its->get());
    std::optional<unsigned> dim = getAxis(*own);
    return dim ? getTypeWithExtent(own->get(), *dim, 0) ==
                     getTypeWithExtent(its->get(), *dim, 0)
               : own->get() == its->get();
  };
  auto areAlike = [&](Operation *lhs, Operation *rhs) {
    auto own = cast<linalg::GenericOp>(lhs), its = cast<linalg::GenericOp>(rhs);
    return describeLoops(own) == describeLoops(its) &&
           (own == op ||
            (llvm::equal(own.getDpsInputOperands(), its.getDpsInputOperands(),
                         areInputsAlike) &&
             OperationEquivalence::isRegionEquivalentTo(
                 &own.getRegion(), &its.getRegion(),
                 OperationEquivalence::IgnoreLocations)));
  };
  return describe(*this) == describe(other) && resultAxis == other.resultAxis &&
         llvm::equal(ops, other.ops, areAlike);
}

//===----------------------------------------------------------------------===//
// Merging
//===----------------------------------------------------------------------===//

static BoundMap concatenate(ArrayRef<Value> tensors, unsigned axis) {
  auto shapes = llvm::map_to_vector<2>(
      tensors, [](Value tensor) { return getDomain(tensor); });
  return BoundMap{IndexMap::getConcat(shapes, axis),
                  llvm::to_vector<2>(tensors)}
      .compact();
}

/// The op after `merged`, for all branches at once.
static Value mergeElementwise(OpBuilder &builder, ArrayRef<Branch> branches,
                              ArrayRef<Value> merged) {
  const Branch &first = branches.front();
  auto op = cast<linalg::GenericOp>(builder.clone(*first.ops[merged.size()]));
  OpBuilder inputs(op);
  for (OpOperand *input : op.getDpsInputOperands()) {
    if (std::optional<size_t> number = first.find(input->get())) {
      input->set(merged[*number]);
    } else if (std::optional<unsigned> axis = first.getAxis(*input)) {
      auto parts = llvm::map_to_vector(branches, [&](const Branch &branch) {
        return branch.ops[merged.size()]->getOperand(input->getOperandNumber());
      });
      input->set(ViewOp::create(inputs, op.getLoc(),
                                getElementTypeOrSelf(parts.front()),
                                concatenate(parts, *axis)));
    }
  }
  Type type = getTypeWithExtent(
      op.getResult(0), first.resultAxis,
      cast<ShapedType>(merged.front().getType()).getDimSize(first.resultAxis));
  op.getDpsInitOperand(0)->set(createEmpty(inputs, op.getLoc(), type));
  op.getResult(0).setType(type);
  return op.getResult(0);
}

static void merge(ArrayRef<Branch> branches, RewriteObserver observe) {
  const Branch &first = branches.front();
  IRRewriter rewriter(first.op);
  SetVector<Value> constants;
  for (const Branch &branch : branches) {
    constants.insert(branch.matrix);
    for (Operation *op : llvm::drop_begin(branch.ops)) {
      getUsedValuesDefinedAbove(op->getRegions(), constants);
      for (Value operand : op->getOperands())
        if (!branch.find(operand) && operand != op->getOperands().back())
          constants.insert(operand);
    }
  }
  if (failed(moveValueDefinitions(rewriter, constants.getArrayRef(), first.op)))
    return;

  rewriter.setInsertionPoint(first.op);
  Location loc = rewriter.getFusedLoc(llvm::map_to_vector(
      branches, [](const Branch &branch) { return branch.op->getLoc(); }));
  auto matrices = llvm::map_to_vector(
      branches, [](const Branch &branch) { return branch.matrix; });
  SmallVector<Value> merged = {
      first.multiplyBy(rewriter, loc, concatenate(matrices, first.axis))};
  while (merged.size() < first.ops.size())
    merged.push_back(mergeElementwise(rewriter, branches, merged));

  unsigned rank = getDomain(merged.back()).getRank();
  Coords offsets(rank, Expr(0)), strides(rank, Expr(1));
  for (const Branch &branch : branches) {
    Value result = branch.getResult();
    result.replaceAllUsesWith(ViewOp::create(
        rewriter, result.getLoc(), merged.back(),
        IndexMap::getSlice(getDomain(result), offsets, strides)));
    offsets[first.resultAxis] =
        offsets[first.resultAxis] + branch.getNumColumns();
  }
  observe(
      llvm::map_to_vector(
          branches, [](const Branch &branch) { return branch.ops.front(); }),
      merged.front().getDefiningOp());
  for (const Branch &branch : branches)
    for (Operation *op : llvm::reverse(branch.ops))
      rewriter.eraseOp(op);
}

void mergeProducts(func::FuncOp function, RewriteObserver observe) {
  ConstantTensors constants(function);
  llvm::MapVector<Value, SmallVector<SmallVector<Branch, 3>, 1>> byRows;
  for (Operation &op : function.front()) {
    std::optional<Branch> branch = Branch::match(&op, constants);
    if (!branch || op.hasAttr(kFuseAttr))
      continue;
    auto &sets = byRows[branch->rows];
    auto *set = llvm::find_if(sets, [&](ArrayRef<Branch> others) {
      return others.size() < (branch->isSmall ? kMaxSmallMerged : kMaxMerged) &&
             branch->canMergeWith(others.front());
    });
    (set == sets.end() ? sets.emplace_back() : *set).push_back(*branch);
  }
  // Backwards, since the rows of one set may be a result of an earlier one.
  for (auto &[rows, sets] : llvm::reverse(byRows))
    for (ArrayRef<Branch> set : sets)
      if (set.size() > 1 && !set.front().op->hasAttr(kApartAttr))
        merge(set, observe);
}

namespace {

struct MergeProductsPass : impl::MergeProductsBase<MergeProductsPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (failed(verifyPlannable(function)))
      return signalPassFailure();
    bool isChanged = false;
    mergeProducts(function, [&](auto, auto) { isChanged = true; });
    if (!isChanged)
      markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace vtc::vtensor
