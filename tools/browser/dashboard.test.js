// The dashboard in Chromium, on a simulated fleet.
// DENYWATCH is the binary's path. CHROMIUM is the browser's, if it is not on PATH.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync } from "node:fs";
import http from "node:http";
import path from "node:path";
import { createInterface } from "node:readline";
import { after, before, describe, it } from "node:test";

import axe from "axe-core";
import { chromium } from "playwright-core";

const DESKTOP = { width: 1280, height: 800 };
const PHONE = { width: 375, height: 700 };
const REFRESH_MS = 15_000;

const LEASES = "vpa-updater cannot get leases in kube-system";
const FLOWSCHEMAS = "hiveadmission cannot list flowschemas";
const PRIORITY_LEVELS = "hiveadmission cannot list prioritylevelconfigurations";

// The links to follow from the overview, and what the parts of the last page must say.
const FAILURES = {
  "an account that cannot create events": {
    links: ["cloud-provider cannot create events in openshift-ingress"],
    parts: {
      facts: /cloud-controller-manager/,
      "by-version": /kubernetes [\d.]+\s+[1-9]\d* of \d+/,
      "the-fix": /kind: Role\n.*namespace: openshift-ingress.*- events\s+verbs:\s+- create/s,
    },
  },
  "a binding that would grant too much": {
    links: [/^local-storage-operator cannot create clusterrolebindings/],
    parts: {
      "by-version": /local-storage-operator 4\.20\.1\s+0 of/,
      "the-fix": /rules:\s+- apiGroups:\s+- events\.k8s\.io\s+resources:\s+- events\s+verbs:\s+- create\s+- patch\s+- update\s+---/,
    },
  },
  "two harmless reads": {
    links: [FLOWSCHEMAS, "hive:hiveadmission"],
    parts: { "the-fix": /- flowschemas\n.*- prioritylevelconfigurations\s+verbs:\s+- list/s },
  },
  "a refusal by the cloud": {
    links: ["service-controller lacks the cloud permission compute.firewalls.get"],
    parts: { heading: /cloud's API refused/, "the-fix": /includedPermissions.*compute\.firewalls\.get/s },
  },
  "an upgrade that needs a lease": {
    links: [/^vpa-updater .* since vertical-pod-autoscaler 1\.5\.0/, LEASES, "OLM"],
    parts: { facts: /autoscaling/, "the-fix": /permissions:.*- leases/is },
  },
};

// Each kind of page: its path, or a path and how the address of a link there begins.
const PAGES = [
  [""], ["patterns"], ["operators"], ["service-accounts"], ["clusters"], ["heat-map"], ["rollouts"], ["alerts"], ["mutes"], ["inputs"],
  ["", "patterns/"], ["", "operators/"], ["", "alerts/"], ["", "rollout?"],
  ["service-accounts", "service-accounts/"], ["clusters", "clusters/"],
  ["rollout?component=vertical-pod-autoscaler&to=1.5.0", "upgrades/"],
];

let demo, root, browser;

async function startDemo() {
  assert.ok(process.env.DENYWATCH, "set DENYWATCH to the binary's path");
  demo = spawn(process.env.DENYWATCH, ["demo", "--listen", "127.0.0.1:0", "--clusters", "12", "--history", "3d"]);
  let log = "";
  demo.stderr.on("data", (text) => (log += text));
  await once(demo, "spawn");
  for await (const line of createInterface({ input: demo.stdout })) {
    const [address] = line.match(/http:\/\/[\d.:]+/) ?? [];
    if (address) {
      return `${address}/`;
    }
  }
  assert.fail(`the demo did not start:\n${log}`);
}

function startBrowser() {
  const onPath = (name) => process.env.PATH.split(path.delimiter).map((folder) => path.join(folder, name));
  const executablePath = process.env.CHROMIUM || ["chromium", "chromium-browser"].flatMap(onPath).find(existsSync);
  assert.ok(executablePath, "put chromium on PATH, or set CHROMIUM");
  return chromium.launch({ executablePath, chromiumSandbox: process.getuid() !== 0, args: ["--disable-background-networking"] });
}

/** A test that starts on the overview of a new page, and fails on any console error or dialog. */
function inBrowser(name, body) {
  it(name, async (test) => {
    const page = await browser.newPage({ viewport: DESKTOP, permissions: ["clipboard-read", "clipboard-write"] });
    const errors = [];
    page.setDefaultTimeout(15_000);
    page.on("console", (message) => message.type() === "error" && errors.push(`${page.url()}: ${message.text()}`));
    page.on("pageerror", (error) => errors.push(`${page.url()}: ${error}`));
    page.on("dialog", (dialog) => errors.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
    try {
      await page.goto(root);
      await body(page, test);
      assert.deepEqual(errors, []);
    } finally {
      await page.close();
    }
  });
}

const link = (page, name) => page.getByRole("link", { name, exact: true });

async function navigate(page, action) {
  await Promise.all([page.waitForEvent("load"), action()]);
}

const follow = (page, name) => navigate(page, () => link(page, name).first().click());

async function triage(page, state, note) {
  await page.locator("#triage [name=state]").selectOption(state);
  await page.locator("#triage [name=note]").fill(note);
  await navigate(page, () => page.getByRole("button", { name: "Save" }).click());
}

/** Reports a denial from the cluster x. */
async function deny(account, name) {
  const now = new Date().toISOString();
  const username = `system:serviceaccount:shop:${account}`;
  const event = {
    level: "Metadata",
    auditID: randomUUID(),
    stage: "ResponseComplete",
    requestURI: `/api/v1/namespaces/shop/configmaps/${encodeURIComponent(name)}`,
    verb: "get",
    user: { username },
    objectRef: { resource: "configmaps", namespace: "shop", name, apiVersion: "v1" },
    responseStatus: {
      code: 403,
      reason: "Forbidden",
      message: `configmaps "${name}" is forbidden: User "${username}" cannot get resource "configmaps" in API group "" in the namespace "shop"`,
    },
    requestReceivedTimestamp: now,
    stageTimestamp: now,
    annotations: { "authorization.k8s.io/decision": "forbid" },
  };
  const response = await fetch(`${root}api/v1/ingest/x`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ kind: "EventList", apiVersion: "audit.k8s.io/v1", items: [event] }),
  });
  assert.equal(response.status, 200, await response.text());
}

/** What is wrong with the page in light, in dark and on a phone. */
async function faults(page) {
  const found = [];
  // Evaluating is not subject to the content security policy, which can therefore stay on.
  await page.evaluate(axe.source);
  // Only colours change in the dark, so the other rules need not run again.
  for (const [look, colorScheme, viewport, runOnly] of [["light", "light", DESKTOP], ["dark", "dark", DESKTOP, ["cat.color"]], ["phone", "light", PHONE]]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize(viewport);
    const problems = await page.evaluate(async (runOnly) => {
      const { scrollWidth, clientWidth } = document.documentElement;
      const { violations } = await window.axe.run({ runOnly, preload: false, resultTypes: ["violations"], rules: { "color-contrast-enhanced": { enabled: false } } });
      return violations
        .filter(({ impact }) => impact === "serious" || impact === "critical")
        .map(({ id, nodes }) => `${id} at ${nodes[0].target}`)
        .concat(scrollWidth > clientWidth ? ["it scrolls sideways"] : []);
    }, runOnly);
    found.push(...problems.map((problem) => `${page.url()}, ${look}: ${problem}`));
  }
  return found;
}

/** Serves the demo under `prefix`, and nothing outside it. */
async function startProxy(prefix) {
  const proxy = http.createServer((request, response) => {
    if (!request.url.startsWith(prefix)) {
      response.writeHead(404).end();
      return;
    }
    const { method, headers, url } = request;
    const forwarded = http.request(root, { method, headers, path: url.slice(prefix.length - 1) }, (reply) => {
      reply.pipe(response.writeHead(reply.statusCode, reply.headers));
    });
    request.pipe(forwarded.on("error", () => response.destroy()));
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  return proxy;
}

describe("the dashboard", () => {
  before(async () => {
    root = await startDemo();
    browser = await startBrowser();
  }, { timeout: 120_000 });

  after(async () => {
    await browser?.close();
    if (demo?.kill("SIGINT")) {
      await once(demo, "exit");
    }
  });

  for (const [failure, { links, parts }] of Object.entries(FAILURES)) {
    inBrowser(`leads from the overview to the fix for ${failure}`, async (page) => {
      for (const name of links) {
        await follow(page, name);
      }
      for (const [id, expected] of Object.entries(parts)) {
        assert.match(await page.locator(`#${id}`).innerText(), expected);
      }
    });
  }

  inBrowser("copies a fix", async (page) => {
    await follow(page, LEASES);
    await page.locator("#the-fix").getByRole("button", { name: "Copy" }).click();
    await page.getByRole("button", { name: "Copied" }).waitFor();
    assert.equal(await page.evaluate(() => navigator.clipboard.readText()), await page.locator("#the-fix pre").textContent());
  });

  inBrowser("takes a muted pattern off the overview", async (page) => {
    await follow(page, PRIORITY_LEVELS);
    await triage(page, "muted", "known to be harmless");
    assert.match(await page.locator("#triage").innerText(), /known to be harmless/);
    await follow(page, "Overview");
    assert.deepEqual([await link(page, PRIORITY_LEVELS).count(), await link(page, FLOWSCHEMAS).count()], [0, 1]);
  });

  inBrowser("shows a hostile object name as text", async (page) => {
    const name = `"'></pre></svg><img id=planted src=x onerror=alert(1)><script>alert(2)</script>`;
    await deny("prankster", name);
    await page.goto(`${root}patterns?q=prankster`);
    await follow(page, /^prankster cannot get configmaps/);
    for (const format of ["OLM", "kubebuilder", "Bug report"]) {
      assert.ok((await page.locator("main").innerText()).includes(name));
      await follow(page, format);
      assert.equal(await page.locator("#planted, body script").count(), 0);
    }
    assert.deepEqual(await faults(page), []);
  });

  inBrowser("reaches a pattern by keyboard alone", async (page) => {
    const open = async (name) => {
      for (let presses = 0; (await page.evaluate(() => document.activeElement.textContent)) !== name; presses++) {
        assert.ok(presses < 60, `Tab does not reach ${name}`);
        await page.keyboard.press("Tab");
      }
      await navigate(page, () => page.keyboard.press("Enter"));
    };
    await open("Patterns");
    await page.keyboard.type("/leases");
    await navigate(page, () => page.keyboard.press("Enter"));
    assert.equal(new URL(page.url()).searchParams.get("q"), "leases");
    await open(LEASES);
    assert.equal(await page.locator("h1").innerText(), LEASES);
  });

  inBrowser("keeps typed text through a refresh", async (page) => {
    await deny("latecomer", "first-map");
    await page.clock.install();
    await page.goto(`${root}patterns?q=latecomer`);
    await follow(page, /^latecomer cannot get configmaps/);
    const note = page.locator("#triage [name=note]");
    await note.fill("half a thought");
    await note.blur();
    await deny("latecomer", "second-map");
    await page.clock.fastForward(REFRESH_MS);
    await page.getByText("second-map").first().waitFor();
    assert.equal(await note.inputValue(), "half a thought");
  });

  inBrowser("is accessible and fits, in light, in dark and on a phone", async (page) => {
    const found = [];
    for (const [start, linked] of PAGES) {
      await page.goto(root + start);
      if (linked) {
        await page.goto(await page.locator(`main a[href^="./${linked}"]`).first().evaluate((anchor) => anchor.href));
      }
      found.push(...(await faults(page)));
    }
    assert.deepEqual(found, []);
  });

  inBrowser("works under a path prefix", async (page, test) => {
    const proxy = await startProxy("/tools/denywatch/");
    test.after(() => proxy.close().closeAllConnections());
    const base = `http://127.0.0.1:${proxy.address().port}/tools/denywatch/`;
    await page.goto(base);
    await follow(page, LEASES);
    const pattern = page.url();
    await triage(page, "acknowledged", "seen through a proxy");
    assert.equal(new URL(page.url()).pathname, new URL(pattern).pathname);
    assert.match(await page.locator("#triage").innerText(), /seen through a proxy/);
    const addresses = await page.locator("[href], [src], form").evaluateAll((all) => all.map((one) => one.href ?? one.src ?? one.action));
    assert.deepEqual(addresses.filter((address) => !address.startsWith(base)), []);
  });
});
