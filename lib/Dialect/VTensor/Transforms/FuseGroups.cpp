//===- FuseGroups.cpp - Vertical fusions among groups ---------------------===//

#include "FuseGroups.h"

#include "VTC/Dialect/VTensor/IR/Expansion.h"
#include "VTC/Dialect/VTensor/IR/RowProduct.h"
#include "VTC/Dialect/VTensor/IR/Separable.h"

using namespace mlir;

namespace vtc::vtensor {
namespace {

/// A product's group, and a group that reads it.
class Pair {
public:
  static std::optional<Pair> match(Groups &groups, Group &consumer);

  /// Empty if there is none.
  StringRef findObstacle();
  void fuse();

  Groups &groups;
  Group &producer, &consumer;
  Fusion::Kind kind;
  Contraction product;
  /// For a row product, the element of it at each point of the consumer.
  Coords element;

private:
  SetVector<Operation *> findReaders() const;
  StringRef findObstacleToRows();
  StringRef findObstacleToConvolution() const;
};

} // namespace

std::optional<Pair> Pair::match(Groups &groups, Group &consumer) {
  Operation *first = consumer.members.front();
  std::optional<Contraction> reader = Contraction::match(first);
  Group *producer = reader ? groups.getLatest(reader->lhs)
                    : consumer.kind == KernelKind::Reduction
                        ? groups.getLatestInput(first)
                        : nullptr;
  std::optional<Contraction> product =
      producer && !producer->startup
          ? Contraction::match(producer->members.front())
          : std::nullopt;
  if (!product || (reader && isDepthwise(*reader) == isDepthwise(*product)))
    return std::nullopt;
  using enum Fusion::Kind;
  Fusion::Kind kind = !reader                ? RowProduct
                      : isDepthwise(*reader) ? Expansion
                                             : Separable;
  return Pair{groups, *producer, consumer, kind, *product};
}

/// The members of other groups that read the producer, and the terminator if it
/// does.
SetVector<Operation *> Pair::findReaders() const {
  SetVector<Operation *> reached(llvm::from_range, producer.members), readers;
  for (size_t next = 0; next < reached.size(); ++next) {
    for (Operation *user : reached[next]->getUsers()) {
      // A body may extract elements.
      user = product.op->getBlock()->findAncestorOpInBlock(*user);
      const Placement *placement = groups.lookup(user);
      bool isOutside =
          placement ? placement->group != &producer : isa<func::ReturnOp>(user);
      (isOutside ? readers : reached).insert(user);
    }
  }
  return readers;
}

StringRef Pair::findObstacleToRows() {
  for (Operation *reader : findReaders())
    if (const Placement *placement = groups.lookup(reader);
        placement && placement->group->position < consumer.position)
      return "another kernel needs it before the reduction runs";

  ProductReads reads(product, consumer.loops);
  for (Operation *op : consumer.members)
    reads.addInputs(cast<linalg::GenericOp>(op),
                    isElementwise(op)
                        ? groups.lookup(op)->element
                        : getIdentityCoords(consumer.loops.getRank()));
  // What others need of the producer is stored from the same points.
  if (std::optional<Coords> found = reads.getElement()) {
    element = *found;
    for (Operation *op : producer.members)
      reads.addValue(op->getResult(0),
                     substitute(groups.lookup(op)->element, element));
  }
  return RowProduct::match(product, *Reduction::match(consumer.members.front()),
                           reads)
      .obstacle;
}

StringRef Pair::findObstacleToConvolution() const {
  Contraction reader = *Contraction::match(consumer.members.front());
  if (findReaders().size() > 1)
    return "its result is needed elsewhere too";
  if (kind == Fusion::Kind::Separable)
    return Separable::match(product, reader).obstacle;

  BoundMap image = composeViews(reader.lhs);
  if (groups.getLatest(reader.rhs) == &producer || image.sources.empty() ||
      !groups.lookup(image.sources.front().getDefiningOp()))
    return "the image is read through more than a zero padding";
  return Expansion::match(product, reader).obstacle;
}

StringRef Pair::findObstacle() {
  if (producer.isSmallProduct || consumer.isSmallProduct)
    return "a product has at most four rows";
  if (groups.readsDestination(producer))
    return "a later read of its input would make an update copy";
  return kind == Fusion::Kind::RowProduct ? findObstacleToRows()
                                          : findObstacleToConvolution();
}

void Pair::fuse() {
  consumer.inlinedProduct = product.op;
  if (kind == Fusion::Kind::RowProduct)
    groups.absorb(producer, consumer, element);
  else
    producer.isInlined = true;
}

SmallVector<Fusion> fuseGroups(Groups &groups) {
  SmallVector<Fusion> fusions;
  std::vector<Pair> wanted;
  DenseSet<const Group *> busy;
  for (const std::unique_ptr<Group> &group : groups.getOrder()) {
    std::optional<Pair> pair = Pair::match(groups, *group);
    if (!pair)
      continue;
    fusions.push_back({pair->kind, pair->product.op, group->members.front(),
                       pair->findObstacle()});
    if (fusions.back().isLegal() && pair->product.op->hasAttr(kFuseAttr) &&
        !busy.contains(&pair->producer)) {
      busy.insert(group.get());
      wanted.push_back(*pair);
    }
  }
  for (Pair &pair : wanted)
    pair.fuse();
  return fusions;
}

} // namespace vtc::vtensor
