//===- FindOpportunities.cpp - Build the opportunity graph ----------------===//

#include "VTC/IndexMap/Access.h"
#include "VTC/Planning/OpportunityGraph.h"
#include "VTC/Planning/Passes.h"

using namespace mlir;
using namespace vtc::vtensor;

namespace vtc {

#define GEN_PASS_DEF_FINDOPPORTUNITIES
#include "VTC/Planning/Passes.h.inc"

/// Whether all that `op` gives ends in copies that were asked for.
static bool isOnlyCopied(Operation *op) {
  return isa<ViewOp>(op) && !op->use_empty() &&
         llvm::all_of(op->getUsers(), [](Operation *user) {
           return isa<MaterializeOp>(user) || isOnlyCopied(user);
         });
}

/// Whether `origin` is needed by more than `op` and the views that lead to it.
static bool isShared(Value origin, Operation *op) {
  while (origin.hasOneUse()) {
    Operation *user = *origin.user_begin();
    if (user == op)
      return false;
    if (!isa<ViewOp>(user))
      break;
    origin = user->getResult(0);
  }
  return true;
}

/// Whether loads through `origins` come in runs so long that no other placement
/// of its sources could make them faster.
static bool hasLongRuns(const BoundMap &origins, const Symbols &symbols) {
  constexpr int64_t kLongRunBytes = 256;
  Domain loops;
  int64_t elements = 1;
  for (const Expr &extent : origins.map.getDomain().getExtents()) {
    int64_t typical = std::max<int64_t>(symbols.estimate(extent), 1);
    loops.addDim(typical);
    elements *= typical;
  }
  auto dims = llvm::to_vector(llvm::seq(loops.getRank()));
  return llvm::all_of(origins.map.getPieces(), [&](const Piece &piece) {
    if (!piece.isSource())
      return true;
    Value source = origins.sources[piece.source];
    Expr address = symbols.specialize(
        linearize(piece.coords, getDomain(source).getExtents()));
    int64_t length = getContiguousLength(loops, loops.simplify(address), dims);
    return length == elements ||
           length * getElementBytes(source.getType()) >= kLongRunBytes;
  });
}

/// Whether the only user of `view` is a view that its producers could write
/// just as well.
static bool leadsToWrite(ViewOp view) {
  auto next =
      view->hasOneUse() ? dyn_cast<ViewOp>(*view->user_begin()) : nullptr;
  return next && (!isContiguous(next) || isReturned(next)) &&
         llvm::any_of(*getOpportunities(next), [](const Opportunity &edge) {
           return edge.direction == Opportunity::Direction::Write;
         });
}

static SmallVector<Opportunity, 2> findEdges(Plan &plan, Operation *op) {
  SmallVector<Opportunity, 2> edges;
  if (auto view = dyn_cast<ViewOp>(op); view && plan.canBeVirtual(view))
    edges.push_back({Opportunity::Direction::Read});
  // Those copies apply the map; a write would only hand them a plainer one.
  if (isOnlyCopied(op))
    return edges;

  // Every edge multiplies the plans, so those that cannot beat another are left
  // out. A write of several pieces at least takes the seams from the readers.
  const BoundMap &origins = plan.getOrigins(op);
  bool readsWell =
      !edges.empty() && hasLongRuns(origins, plan.getSteps().getSymbols());
  if ((readsWell && origins.map.getPieces().size() == 1) ||
      (!edges.empty() && leadsToWrite(cast<ViewOp>(op))))
    return edges;

  Opportunity write{Opportunity::Direction::Write}, twice = write;
  for (auto [index, origin] : llvm::enumerate(origins.sources)) {
    auto position = static_cast<int64_t>(index);
    bool canWrite = plan.canWrite(op, origin);
    if (canWrite)
      write.origins.push_back(position);
    if (!readsWell && isShared(origin, op) && plan.canDuplicate(op, origin))
      twice.duplicates.push_back(position);
    else if (canWrite)
      twice.origins.push_back(position);
  }
  if (!write.origins.empty())
    edges.push_back(write);
  if (!twice.duplicates.empty())
    edges.push_back(twice);
  return edges;
}

LogicalResult findOpportunities(func::FuncOp function) {
  FailureOr<Steps> steps = Steps::analyze(function);
  if (failed(steps))
    return failure();
  Plan plan(*steps);
  for (Operation &op : llvm::reverse(function.front()))
    if (isa<ViewOp, UpdateOp>(op))
      setOpportunities(&op, findEdges(plan, &op));
  return success();
}

namespace {

struct FindOpportunitiesPass
    : impl::FindOpportunitiesBase<FindOpportunitiesPass> {
  void runOnOperation() override {
    if (failed(findOpportunities(getOperation())))
      return signalPassFailure();
    markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace vtc
