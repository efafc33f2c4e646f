// Another name under which sources include the orchestration API.
#pragma once

#include "pto_orchestration_api.h"
