//===- Repack.cpp - Giving a weight another layout at start-up ------------===//

#include "VTC/CodeGen/Common/Repack.h"

#include "VTC/Dialect/VTensor/IR/BoundMap.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::vtensor;

/// The operand of `kernel` that `value` stands for in its body, or null.
static Value getInput(KernelOp kernel, Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  return argument ? kernel.getInputs()[argument.getArgNumber()] : Value();
}

static bool isConstant(Value value) {
  if (!value)
    return false;
  auto producer = value.getDefiningOp<KernelOp>();
  return value.getDefiningOp<WeightOp>() || matchPattern(value, m_Constant()) ||
         (producer && producer.getStartup());
}

bool codegen::isConstantView(KernelOp kernel, Value tensor) {
  BoundMap map = composeViews(tensor);
  return !map.sources.empty() && map.lookups.empty() &&
         !map.map.getNumSymbols() &&
         llvm::all_of(map.sources, [&](Value source) {
           return isConstant(getInput(kernel, source));
         });
}

bool codegen::isOwnedBy(KernelOp kernel, Value tensor) {
  return llvm::all_of(composeViews(tensor).sources, [&](Value source) {
    Value input = getInput(kernel, source);
    auto weight = input.getDefiningOp<WeightOp>();
    return input.hasOneUse() && !(weight && weight.getFile().empty());
  });
}

/// Adds a start-up kernel before `user` that copies through `map`, whose
/// sources are arguments of the body of `user`.
static Value createCopy(KernelOp user, BoundMap map, RankedTensorType type,
                        StringRef suffix) {
  OpBuilder builder(user);
  Location loc = user.getLoc();
  Value buffer = tensor::EmptyOp::create(builder, loc, type, ValueRange());
  auto copy = KernelOp::create(
      builder, loc, (user.getName() + suffix).str(), KernelKind::Copy,
      llvm::map_to_vector(map.sources,
                          [&](Value source) { return getInput(user, source); }),
      buffer);
  copy.setStartup(true);
  builder.setInsertionPointToStart(copy.getBody());
  map.sources.assign(copy.getInputArgs().begin(), copy.getInputArgs().end());
  Value packed = ViewOp::create(builder, loc, type.getElementType(), map);
  StoreOp::create(builder, loc, packed,
                  BoundMap::getIdentity(copy.getOutputArgs()[0]));

  // The steps of a recurrence, or tied layers, keep one copy between them.
  for (Operation *op : copy.getInputs().front().getUsers()) {
    auto twin = dyn_cast<KernelOp>(op);
    if (twin && twin.getStartup() && twin->isBeforeInBlock(copy) &&
        llvm::equal(twin.getInputs(), copy.getInputs()) &&
        twin.getOutputs().front().getDefiningOp<tensor::EmptyOp>() &&
        OperationEquivalence::isRegionEquivalentTo(
            &twin.getRegion(), &copy.getRegion(),
            OperationEquivalence::IgnoreLocations)) {
      copy.erase();
      buffer.getDefiningOp()->erase();
      return twin.getResult(0);
    }
  }
  return copy.getResult(0);
}

static void eraseUnusedInputs(KernelOp kernel) {
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(*kernel.getBody())))
    if (isOpTriviallyDead(&op))
      op.erase();
  for (unsigned index :
       llvm::reverse(llvm::seq<unsigned>(kernel.getInputs().size()))) {
    if (!kernel.getBody()->getArgument(index).use_empty())
      continue;
    kernel.getBody()->eraseArgument(index);
    kernel.getInputsMutable().erase(index);
  }
}

void codegen::repack(Operation *user, Value tensor, const IndexMap &toPacked,
                     const IndexMap &fromPacked, StringRef suffix) {
  std::optional<BoundMap> source =
      BoundMap{fromPacked, {tensor}}.then(composeViews(tensor), tensor);
  std::optional<SmallVector<int64_t>> shape =
      fromPacked.getDomain().getStaticShape();
  if (!source || !shape)
    return;

  auto kernel = user->getParentOfType<KernelOp>();
  auto type = RankedTensorType::get(*shape, getElementTypeOrSelf(tensor));
  Value packed = createCopy(kernel, *source, type, suffix);
  Value argument = kernel.getBody()->insertArgument(kernel.getInputs().size(),
                                                    type, kernel.getLoc());
  kernel.getInputsMutable().append(packed);
  OpBuilder builder(user);
  user->replaceUsesOfWith(
      tensor, ViewOp::create(builder, kernel.getLoc(), argument, toPacked));
  eraseUnusedInputs(kernel);
}
