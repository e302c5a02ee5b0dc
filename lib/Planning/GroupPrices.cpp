//===- GroupPrices.cpp - What the groups of a function cost ---------------===//

#include "GroupPrices.h"

#include "VTC/Dialect/VTensor/Transforms/Fusions.h"

using namespace mlir;
using namespace vtc::vtensor;

namespace vtc {

std::optional<Target> loadTarget(func::FuncOp function, StringRef name) {
  llvm::Expected<Target> target = Target::load(name);
  if (target)
    return target->running(function);
  emitError(function.getLoc(), llvm::toString(target.takeError()));
  return std::nullopt;
}

std::unique_ptr<GroupPrices> GroupPrices::build(func::FuncOp function,
                                                const Target &target) {
  FailureOr<Steps> steps = Steps::analyze(function);
  if (failed(steps))
    return nullptr;
  std::unique_ptr<GroupPrices> prices(
      new GroupPrices(std::move(*steps), target));
  for (ViewOp view : function.getOps<ViewOp>())
    prices->plan.choose(view, {/*isVirtual=*/true});
  return prices;
}

Estimate GroupPrices::getPrice(ArrayRef<Operation *> ops) {
  Estimate total;
  SmallPtrSet<const Step *, 4> seen;
  for (Operation *op : ops) {
    const Step *step = steps.lookup(op);
    if (!step || !seen.insert(step).second)
      continue;
    if (std::optional<Launch> launch = plan.getLaunch(*step)) {
      Estimate price = estimate(target, plan, *launch);
      total.us += price.us;
      total.bytes += price.bytes;
    }
  }
  return total;
}

StringRef findDrawback(const Estimate &apart, const Estimate &fused) {
  if (fused.us >= apart.us)
    return "one kernel is estimated to take longer";
  // Equal sums may differ in their rounding.
  if (fused.bytes >= apart.bytes + 1)
    return "one kernel would request more bytes";
  return "";
}

void keepApart(Operation *anchor, StringRef reason) {
  anchor->setAttr(kApartAttr, StringAttr::get(anchor->getContext(), reason));
}

} // namespace vtc
