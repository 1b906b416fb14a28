import { inMininet } from "./each-switch.ts";
import { labScenarios } from "./scenarios.ts";

inMininet("bmv2", labScenarios);
