// Stands in front of CAP as SAP Gateway would, with log-on and CSRF tokens. Under /control, a test steers it.
const { randomUUID } = require('node:crypto')
const { once } = require('node:events')
const http = require('node:http')
const { buffer } = require('node:stream/consumers')
const { setTimeout: sleep } = require('node:timers/promises')
const express = require('express')

const basic = (name, secret) => `Basic ${btoa(`${name}:${secret}`)}`
const USER = basic('alice', 'wonder-land-7')
const CLIENT = basic('loader', 'client-secret-9')
const fits = ({ method, url, body }, match) => new RegExp(match, 'm').test(`${method} ${url}\n${body}`)
const withLinks = text => text.replaceAll('HTTP://127.0.0.1', 'http://127.0.0.1')

const initial = () => ({
  settings: { auth: true, csrf: true, token_seconds: 3600, latency: 0 },
  sessions: new Map(), // cookie -> CSRF token
  tokens: new Map(), // access token -> when it ends
  faults: [],
  held: [],
  calls: [],
  busy: 0,
})

module.exports = function gateway(target, db) {
  let state = initial()
  const app = express().disable('etag')

  const controls = {
    set: settings => Object.assign(state.settings, settings),
    fault: fault => state.faults.push(fault),
    held: ({ match }) => state.held.map(each => each.call).filter(call => fits(call, match)),
    busy: () => state.busy,
    calls: () => state.calls,
    async release({ match }) {
      const chosen = state.held.filter(each => fits(each.call, match))
      state.held = state.held.filter(each => !chosen.includes(each))
      chosen.forEach(each => each.goOn())
      while (chosen.some(each => !each.call.ended)) await sleep(2)
    },
    clear_faults: () => (state.faults = []),
    expire_sessions: () => state.sessions.clear(),
    expire_tokens: () => state.tokens.clear(),
    sql: ({ statement, values }) => db.run(statement, values),
    async reset() {
      state.faults = []
      for (; state.busy; await sleep(10)) await controls.release({})
      state = initial()
      for (const { name } of await db.run("select name from sqlite_master where type = 'table'"))
        await db.run(`delete from ${name}`)
    },
  }
  app.post('/control/:name', express.json(), async (req, res) => {
    try {
      res.json((await controls[req.params.name](req.body)) ?? null)
    } catch (error) {
      res.status(500).send(error.message)
    }
  })

  app.use((req, res, next) => {
    req.call = { method: req.method, url: req.url, headers: req.headers, status: null }
    state.calls.push(req.call)
    res.on('finish', () => (req.call.status = res.statusCode))
    next()
  })

  app.post('/oauth/token', express.urlencoded({ extended: false }), (req, res) => {
    const { grant_type, client_id, client_secret } = req.body
    if (req.headers.authorization !== CLIENT && basic(client_id, client_secret) !== CLIENT)
      return res.status(401).json({ error: 'invalid_client' })
    if (grant_type !== 'client_credentials') return res.status(400).json({ error: 'unsupported_grant_type' })
    const access_token = randomUUID()
    state.tokens.set(`Bearer ${access_token}`, Date.now() + 1000 * state.settings.token_seconds)
    res.json({ access_token, token_type: 'bearer', expires_in: state.settings.token_seconds })
  })

  app.use(function logOn(req, res, next) {
    const given = req.headers.authorization
    if (!state.settings.auth || given === USER || state.tokens.get(given) > Date.now()) return next()
    res.status(401).set('www-authenticate', 'Basic realm="SAP"').send('<html><body>Logon failed</body></html>')
  })

  app.use(function checkCsrf(req, res, next) {
    if (!state.settings.csrf) return next()
    let session = /SAP_SESSIONID=([\w-]+)/.exec(req.headers.cookie)?.[1]
    const given = req.headers['x-csrf-token']
    if (req.method !== 'GET' && req.method !== 'HEAD') {
      if (given && given === state.sessions.get(session)) return next()
      return res.status(403).set('x-csrf-token', 'Required').type('text').send('CSRF token validation failed')
    }
    if (given?.toLowerCase() === 'fetch') {
      if (!state.sessions.has(session)) {
        state.sessions.set((session = randomUUID()), randomUUID())
        res.cookie('SAP_SESSIONID', session, { httpOnly: true })
      }
      res.set('x-csrf-token', state.sessions.get(session))
    }
    next()
  })

  function faultFor(call) {
    const fault = state.faults.find(({ times, match }) => times > 0 && fits(call, match))
    if (!fault || fault.skip-- > 0) return {}
    fault.times--
    return fault
  }

  const hold = call => new Promise(goOn => state.held.push({ call, goOn }))

  // The whole request is read first, so a call is carried out even if its sender has died since.
  app.use(express.raw({ type: () => true, limit: '50mb' }), async (req, res) => {
    const body = Buffer.isBuffer(req.body) ? req.body : Buffer.alloc(0)
    req.call.body = body.toString()
    const fault = faultFor(req.call)
    state.busy++
    try {
      await sleep(1000 * (state.settings.latency + (fault.delay ?? 0)))
      if (fault.hold === 'before') await hold(req.call)
      if (fault.drop === 'before') return req.socket.destroy()
      if (fault.status) return res.status(fault.status).set(fault.headers ?? {}).end(fault.body)

      const { authorization, 'x-csrf-token': _, ...headers } = req.headers
      // In its links the V2 adapter turns http://127.0.0.1 into another host, localhost. In capitals it stays.
      headers['x-forwarded-proto'] = req.url.startsWith('/odata/v2') ? 'HTTP' : 'http'
      const sent = http.request(target + req.url, { method: req.method, headers }).end(body)
      const [answer] = await once(sent, 'response')
      const content = Buffer.from(withLinks((await buffer(answer)).toString('latin1')), 'latin1')
      if (answer.headers.location) answer.headers.location = withLinks(answer.headers.location)
      req.call.carried_out = true

      if (fault.hold === 'after') await hold(req.call)
      if (fault.drop === 'after') return req.socket.destroy()
      res.writeHead(answer.statusCode, answer.headers).end(content)
    } catch (error) {
      res.status(502).send(error.message)
    } finally {
      req.call.ended = true
      state.busy--
    }
  })

  return app
}
