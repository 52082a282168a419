// The entry point of the torch adapter.
#pragma once

#include "record/engine.h"

extern "C" [[gnu::visibility("default")]] const opscope::record::Engine* opscope_connect_torch(
    const opscope::record::EngineEvents* events);
