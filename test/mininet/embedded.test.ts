import { inMininet } from "./each-switch.ts";
import { labScenarios } from "./scenarios.ts";

inMininet("embedded", labScenarios);
