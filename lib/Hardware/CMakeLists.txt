vtc_add_library(VTCHardware
  FusedTiles.cpp
  StreamTiles.cpp
  WarpgroupAttention.cpp
  WarpgroupTiles.cpp
)
